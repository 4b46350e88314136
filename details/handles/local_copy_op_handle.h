// The two copies that stay within a device.

#ifndef WEFT_DETAILS_HANDLES_LOCAL_COPY_OP_HANDLE_H_
#define WEFT_DETAILS_HANDLES_LOCAL_COPY_OP_HANDLE_H_

#include <string>

#include "weft/details/op_handle.h"

namespace weft::details {

// Gives `device` its part of `to`, from the whole value that it has in `from`.
class LocalCopyOpHandle : public OpHandle {
 public:
  LocalCopyOpHandle(const Distributed& from, const Distributed& to, int device)
      : OpHandle(device, {from.parts[device]}, {to.parts[device]}),
        variable_(to.name),
        region_(to.type, to.layout, device) {}

  std::string Describe() const final {
    return StrCat(kind(), " of ", Quoted(variable_));
  }

  Action Bind(const Binding& binding) const final {
    return {[this, stream = binding.stream](const Operands& operands) {
      if (stream == nullptr) {
        region_.Extract(operands.outputs[0], operands.inputs[0]);
      } else {
        region_.Extract(operands.outputs[0], operands.inputs[0],
                        [stream](void* to, const void* from, size_t bytes) {
                          stream->Copy(to, from, bytes);
                        });
      }
    }};
  }

 private:
  std::string variable_;
  Region region_;
};

// Replicated to split.
class SliceOpHandle final : public LocalCopyOpHandle {
 public:
  using LocalCopyOpHandle::LocalCopyOpHandle;
  std::string_view kind() const override { return "slice"; }
};

// Puts a persistent's new value in its place, or sets its old one aside.
class StoreOpHandle final : public LocalCopyOpHandle {
 public:
  using LocalCopyOpHandle::LocalCopyOpHandle;
  std::string_view kind() const override { return "store"; }
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_HANDLES_LOCAL_COPY_OP_HANDLE_H_
