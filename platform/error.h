// The one exception that weft throws. Bad input and failed runs are Errors;
// CHECK is only for weft's own invariants.
//
// An Error owns its message and never changes, so threads may share one.

#ifndef WEFT_PLATFORM_ERROR_H_
#define WEFT_PLATFORM_ERROR_H_

#include <stdexcept>
#include <string>
#include <string_view>

#include "weft/platform/strings.h"

namespace weft {

enum class ErrorCode {
  kInvalidArgument,  // A program, feed, file or option is wrong.
  kNotFound,         // A file, variable or key does not exist.
  kUnsupported,      // Valid, but beyond this version of weft.
  kUnavailable,      // This build or machine lacks the device or library.
  kOutOfMemory,
  kTimeout,
  kCancelled,
  kFailed,  // A kernel, a device or the system failed.
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, bool changed_state = false)
      : std::runtime_error(message),
        code_(code),
        changed_state_(changed_state) {}

  ErrorCode code() const { return code_; }

  // Whether a failed step had begun to write a persistent variable. If not, the
  // Scope is as it was before the step.
  bool changed_state() const { return changed_state_; }

 private:
  ErrorCode code_;
  bool changed_state_;
};

template <typename... Parts>
[[noreturn]] void Fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, StrCat(parts...));
}

// Call from a catch block. Throws what was caught, whatever its type, as an
// Error whose message starts with "`context`: ".
[[noreturn]] void RethrowWithContext(std::string_view context);

}  // namespace weft

#endif  // WEFT_PLATFORM_ERROR_H_
