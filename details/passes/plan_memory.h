// Gives each temporary its place in its device's arena.
//
// Temporaries share bytes when one's last use comes before the other's first in
// the graph's order. Storage::reuses records it, and so becomes an edge: the
// handles keep that order even where no data flows between them.
//
// Whatever reused a collective's input would wait for the collective, and so
// for the slowest device. Those inputs are left alone until the result is first
// read, unless that would take the arenas more than kArenaSlack over the bytes
// that are live at once.

#ifndef WEFT_DETAILS_PASSES_PLAN_MEMORY_H_
#define WEFT_DETAILS_PASSES_PLAN_MEMORY_H_

#include "weft/details/ssa_graph.h"

namespace weft::details {

void PlanMemory(SsaGraph& graph);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_PLAN_MEMORY_H_
