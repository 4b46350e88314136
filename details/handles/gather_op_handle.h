// Split, to on one device. Shards are joined in device order, which is the
// order of the rows.

#ifndef WEFT_DETAILS_HANDLES_GATHER_OP_HANDLE_H_
#define WEFT_DETAILS_HANDLES_GATHER_OP_HANDLE_H_

#include "weft/details/handles/collective_op_handle.h"

namespace weft::details {

class GatherOpHandle final : public CollectiveOpHandle {
 public:
  GatherOpHandle(const Distributed& from, const Distributed& to)
      : CollectiveOpHandle({Collective::Kind::kGather, Layout::Kind::kSplit,
                            Layout::Kind::kOn},
                           from, to) {}

  std::string_view kind() const override { return "gather"; }
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_HANDLES_GATHER_OP_HANDLE_H_
