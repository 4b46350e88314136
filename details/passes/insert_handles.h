// Builds the graph: repeats each node on its devices, and converts each value
// to the layouts that are wanted of it.
//
// Conversions and fetches come straight after the node that makes the value,
// not before the one that needs it. So a gradient is on its way while the rest
// of the backward pass runs.

#ifndef WEFT_DETAILS_PASSES_INSERT_HANDLES_H_
#define WEFT_DETAILS_PASSES_INSERT_HANDLES_H_

#include "weft/details/passes/assign_layouts.h"
#include "weft/details/ssa_graph.h"

namespace weft::details {

// In the result every value has memory of its own, and persistents get their
// new values from Store handles at the very end.
SsaGraph InsertHandles(const Residue& residue, const Placement& placement,
                       const Topology& topology);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_INSERT_HANDLES_H_
