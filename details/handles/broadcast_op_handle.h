// On one device, to replicated.
//
// The root's part of the result is its input, under another name. So what
// reads it there does not wait for the other devices to be served.

#ifndef WEFT_DETAILS_HANDLES_BROADCAST_OP_HANDLE_H_
#define WEFT_DETAILS_HANDLES_BROADCAST_OP_HANDLE_H_

#include "weft/details/handles/collective_op_handle.h"
#include "weft/details/ssa_graph.h"

namespace weft::details {

class BroadcastOpHandle final : public CollectiveOpHandle {
 public:
  BroadcastOpHandle(SsaGraph& graph, const Distributed& from,
                    const Distributed& to)
      : CollectiveOpHandle({Collective::Kind::kBroadcast, Layout::Kind::kOn,
                            Layout::Kind::kReplicated},
                           from, to) {
    graph.Alias(to.parts[root()], from.parts[root()]);
  }

  std::string_view kind() const override { return "broadcast"; }

  bool Writes(size_t output) const override {
    return static_cast<int>(output) != root();
  }
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_HANDLES_BROADCAST_OP_HANDLE_H_
