// An executor's side of a Scope: the use of it, for as long as the lease lives,
// and the addresses of its values on devices. For one thread at a time.

#ifndef WEFT_FRAMEWORK_CORE_SCOPE_LEASE_H_
#define WEFT_FRAMEWORK_CORE_SCOPE_LEASE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "weft/framework/core/program.h"
#include "weft/framework/core/scope.h"
#include "weft/framework/core/turn.h"
#include "weft/platform/device.h"

namespace weft {

class ScopeLease {
 public:
  // A reader leaves each current copy of a value as it is and where it is, so
  // it calls neither Set(), MarkWritten() nor Release().
  enum class Use { kRead, kWrite };

  // Blocks while the scope is in use, unless `check` throws: see Turn.
  explicit ScopeLease(const Scope& scope, Use use = Use::kWrite);
  ScopeLease(const Scope& scope, Use use, FunctionRef<void()> check);
  ~ScopeLease();

  // If this is a reader's, lets other readers in, while writers still wait. It
  // then only keeps the addresses from Locate() good: call no more methods.
  void AdmitReaders();

  // While this stays the same, addresses from Locate() hold current values, and
  // what MarkWritten() was told still stands.
  uint64_t generation() const;

  Tensor Get(std::string_view name) const;
  void Set(std::string_view name, const Tensor& value);

  // Sets the initial value if there is none. Throws kInvalidArgument if the
  // scope has the variable with another type or shape.
  void Declare(const Persistent& persistent);

  // Returns the value's address on `device`, after copying it there if need be.
  void* Locate(std::string_view name, const std::shared_ptr<Device>& device);

  // False after a write that only other processes made, until the next Set().
  bool IsHere(std::string_view name) const;

  // From now on only the copies on `devices`, which were located, are current.
  // With no devices, the value is in another process.
  void MarkWritten(std::string_view name,
                   std::span<const Device* const> devices);

  // Frees the memory on `device`, after bringing to the host any value that is
  // nowhere else. One that cannot be read stays, and Get() reports why.
  void Release(const Device& device) noexcept;

 private:
  Scope::State& state_;
  const Use use_;
  std::optional<Turn> turn_;  // Empty once it has admitted readers.
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_SCOPE_LEASE_H_
