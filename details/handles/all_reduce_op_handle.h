// Partial, to replicated. Every device gets the same bits, so replicas that
// apply the same update stay equal.

#ifndef WEFT_DETAILS_HANDLES_ALL_REDUCE_OP_HANDLE_H_
#define WEFT_DETAILS_HANDLES_ALL_REDUCE_OP_HANDLE_H_

#include "weft/details/handles/collective_op_handle.h"

namespace weft::details {

class AllReduceOpHandle final : public CollectiveOpHandle {
 public:
  AllReduceOpHandle(const Distributed& from, const Distributed& to)
      : CollectiveOpHandle({Collective::Kind::kAllReduce,
                            Layout::Kind::kPartial, Layout::Kind::kReplicated},
                           from, to) {}

  std::string_view kind() const override { return "all_reduce"; }

  bool MayOverwrite(size_t input, size_t output) const override {
    return input == output;
  }
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_HANDLES_ALL_REDUCE_OP_HANDLE_H_
