// Which handles turn one layout into another.
//
//   from \ to    on(d)     replicated   split
//   on(s)        Copy      Broadcast    Scatter
//   replicated   nothing                Slice
//   split        Gather    AllGather    by way of replicated
//   partial      Reduce    AllReduce    ReduceScatter

#ifndef WEFT_DETAILS_PASSES_CONVERT_LAYOUT_H_
#define WEFT_DETAILS_PASSES_CONVERT_LAYOUT_H_

#include "weft/details/ssa_graph.h"

namespace weft::details {

// Adds the handles, and returns the value in `layout`. Nothing converts to a
// partial layout.
Distributed ConvertLayout(SsaGraph& graph, const Distributed& from,
                          const Layout& layout);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_CONVERT_LAYOUT_H_
