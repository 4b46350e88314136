// Partial, to split: each device gets its rows of the reduced value.

#ifndef WEFT_DETAILS_HANDLES_REDUCE_SCATTER_OP_HANDLE_H_
#define WEFT_DETAILS_HANDLES_REDUCE_SCATTER_OP_HANDLE_H_

#include "weft/details/handles/collective_op_handle.h"

namespace weft::details {

class ReduceScatterOpHandle final : public CollectiveOpHandle {
 public:
  ReduceScatterOpHandle(const Distributed& from, const Distributed& to)
      : CollectiveOpHandle({Collective::Kind::kReduceScatter,
                            Layout::Kind::kPartial, Layout::Kind::kSplit},
                           from, to) {}

  std::string_view kind() const override { return "reduce_scatter"; }
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_HANDLES_REDUCE_SCATTER_OP_HANDLE_H_
