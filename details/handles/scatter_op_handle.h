// On one device, to split: each device is sent its rows and no others.

#ifndef WEFT_DETAILS_HANDLES_SCATTER_OP_HANDLE_H_
#define WEFT_DETAILS_HANDLES_SCATTER_OP_HANDLE_H_

#include "weft/details/handles/collective_op_handle.h"

namespace weft::details {

class ScatterOpHandle final : public CollectiveOpHandle {
 public:
  ScatterOpHandle(const Distributed& from, const Distributed& to)
      : CollectiveOpHandle({Collective::Kind::kScatter, Layout::Kind::kOn,
                            Layout::Kind::kSplit},
                           from, to) {}

  std::string_view kind() const override { return "scatter"; }
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_HANDLES_SCATTER_OP_HANDLE_H_
