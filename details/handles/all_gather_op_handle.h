// Split, to replicated: a gather whose result every device gets.

#ifndef WEFT_DETAILS_HANDLES_ALL_GATHER_OP_HANDLE_H_
#define WEFT_DETAILS_HANDLES_ALL_GATHER_OP_HANDLE_H_

#include "weft/details/handles/collective_op_handle.h"

namespace weft::details {

class AllGatherOpHandle final : public CollectiveOpHandle {
 public:
  AllGatherOpHandle(const Distributed& from, const Distributed& to)
      : CollectiveOpHandle({Collective::Kind::kAllGather, Layout::Kind::kSplit,
                            Layout::Kind::kReplicated},
                           from, to) {}

  std::string_view kind() const override { return "all_gather"; }
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_HANDLES_ALL_GATHER_OP_HANDLE_H_
