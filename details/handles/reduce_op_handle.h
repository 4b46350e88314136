// Partial, to on one device: the sum, least or greatest of the terms.

#ifndef WEFT_DETAILS_HANDLES_REDUCE_OP_HANDLE_H_
#define WEFT_DETAILS_HANDLES_REDUCE_OP_HANDLE_H_

#include "weft/details/handles/collective_op_handle.h"

namespace weft::details {

class ReduceOpHandle final : public CollectiveOpHandle {
 public:
  ReduceOpHandle(const Distributed& from, const Distributed& to)
      : CollectiveOpHandle({Collective::Kind::kReduce, Layout::Kind::kPartial,
                            Layout::Kind::kOn},
                           from, to) {}

  std::string_view kind() const override { return "reduce"; }

  bool MayOverwrite(size_t input, size_t /*output*/) const override {
    return static_cast<int>(input) == root();
  }
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_HANDLES_REDUCE_OP_HANDLE_H_
