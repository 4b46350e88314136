#include "weft/details/passes/convert_layout.h"

#include "weft/details/handles/all_gather_op_handle.h"
#include "weft/details/handles/all_reduce_op_handle.h"
#include "weft/details/handles/broadcast_op_handle.h"
#include "weft/details/handles/copy_op_handle.h"
#include "weft/details/handles/gather_op_handle.h"
#include "weft/details/handles/local_copy_op_handle.h"
#include "weft/details/handles/reduce_op_handle.h"
#include "weft/details/handles/reduce_scatter_op_handle.h"
#include "weft/details/handles/scatter_op_handle.h"

namespace weft::details {
namespace {

using enum Layout::Kind;

void ToOneDevice(SsaGraph& graph, const Distributed& from,
                 const Distributed& to) {
  const int device = to.layout.device;
  switch (from.layout.kind) {
    case kOn:
      return graph.Add<CopyOpHandle>(from, to);
    case kReplicated:
      return graph.Alias(to.parts[device], from.parts[device]);
    case kSplit:
      return graph.Add<GatherOpHandle>(from, to);
    case kPartial:
      return graph.Add<ReduceOpHandle>(from, to);
  }
}

void ToReplicated(SsaGraph& graph, const Distributed& from,
                  const Distributed& to) {
  if (from.layout.is(kOn)) {
    graph.Add<BroadcastOpHandle>(graph, from, to);
  } else if (from.layout.is(kSplit)) {
    graph.Add<AllGatherOpHandle>(from, to);
  } else {
    graph.Add<AllReduceOpHandle>(from, to);
  }
}

void ToSplit(SsaGraph& graph, const Distributed& from, const Distributed& to) {
  if (from.layout.is(kOn)) {
    graph.Add<ScatterOpHandle>(from, to);
  } else if (from.layout.is(kPartial)) {
    graph.Add<ReduceScatterOpHandle>(from, to);
  } else {
    const Distributed whole = ConvertLayout(graph, from, Layout::Replicated());
    for (int device = 0; device < graph.topology.size(); ++device) {
      graph.Add<SliceOpHandle>(whole, to, device);
    }
  }
}

}  // namespace

Distributed ConvertLayout(SsaGraph& graph, const Distributed& from,
                          const Layout& layout) {
  if (layout == from.layout) return from;
  Distributed to = graph.AddValue(from.name, from.type, layout);
  if (layout.is(kOn)) {
    ToOneDevice(graph, from, to);
  } else if (layout.is(kReplicated)) {
    ToReplicated(graph, from, to);
  } else {
    ToSplit(graph, from, to);
  }
  return to;
}

}  // namespace weft::details
