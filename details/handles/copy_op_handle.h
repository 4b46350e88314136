// On one device, to on another.

#ifndef WEFT_DETAILS_HANDLES_COPY_OP_HANDLE_H_
#define WEFT_DETAILS_HANDLES_COPY_OP_HANDLE_H_

#include "weft/details/handles/collective_op_handle.h"

namespace weft::details {

class CopyOpHandle final : public CollectiveOpHandle {
 public:
  CopyOpHandle(const Distributed& from, const Distributed& to)
      : CollectiveOpHandle(
            {Collective::Kind::kCopy, Layout::Kind::kOn, Layout::Kind::kOn},
            from, to) {}

  std::string_view kind() const override { return "copy"; }
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_HANDLES_COPY_OP_HANDLE_H_
