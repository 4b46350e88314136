// Owns the values of persistent variables, wherever they are.
//
// A value stays on the devices that last wrote it, and is brought to the host
// or to other devices only when they ask for it. So several executors, on any
// devices, can share a Scope, which must outlive them.
//
// Thread-safe. Set(), and a step that writes a persistent, have the Scope to
// themselves; Get(), and steps that only read, go on side by side. All are
// served in the order that they came. So a kernel must not use the Scope that
// it runs on.

#ifndef WEFT_FRAMEWORK_CORE_SCOPE_H_
#define WEFT_FRAMEWORK_CORE_SCOPE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/framework/core/tensor.h"

namespace weft {

class Scope {
 public:
  Scope();
  ~Scope();

  bool Has(std::string_view name) const;
  std::vector<std::string> Names() const;

  // Returns a copy. Throws kNotFound, or kUnavailable for a value that only
  // another process has: see ParallelExecutor::BroadcastPersistents().
  Tensor Get(std::string_view name) const;

  // Stores a copy. Throws kInvalidArgument for a ragged or sparse one.
  void Set(std::string_view name, const Tensor& value);

 private:
  friend class ScopeLease;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_SCOPE_H_
