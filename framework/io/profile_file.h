// A Profile as one file: Chrome trace JSON, which Perfetto opens as it is, with
// the graphs and totals beside the events. docs/formats.md has the format.
//
// The functions are thread-safe, and keep no argument.

#ifndef WEFT_FRAMEWORK_IO_PROFILE_FILE_H_
#define WEFT_FRAMEWORK_IO_PROFILE_FILE_H_

#include <string>

#include "weft/framework/core/profile.h"

namespace weft {

// A failure leaves `path` as it was. Throws kInvalidArgument if it cannot be
// written, or if `profile` does not pass Check(), as when it has no step.
void SaveProfile(const std::string& path, const Profile& profile);

// The result equals what was saved, and passes Check(). Throws kNotFound,
// kUnsupported for a later version of the format, and kInvalidArgument for a
// file that is cut short, damaged or not weft's.
Profile LoadProfile(const std::string& path);

// The same two, with the file's text in memory.
std::string PrintProfile(const Profile& profile);
Profile ParseProfile(const std::string& text);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_IO_PROFILE_FILE_H_
