// Gives each temporary its place in its device's arena.
//
// Temporaries share bytes when one's last use comes before the other's first in
// the graph's order. Storage::reuses records it, and so becomes an edge: the
// handles keep that order even where no data flows between them.

#ifndef WEFT_DETAILS_PASSES_PLAN_MEMORY_H_
#define WEFT_DETAILS_PASSES_PLAN_MEMORY_H_

#include "weft/details/ssa_graph.h"

namespace weft::details {

void PlanMemory(SsaGraph& graph);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_PLAN_MEMORY_H_
