// Lets a handle write its result over something that is not read again.
//
// A persistent's new value goes straight over its old one, which removes the
// Store, and a temporary goes over an input, which is still in the cache.

#ifndef WEFT_DETAILS_PASSES_WORK_IN_PLACE_H_
#define WEFT_DETAILS_PASSES_WORK_IN_PLACE_H_

#include "weft/details/ssa_graph.h"

namespace weft::details {

void WorkInPlace(SsaGraph& graph);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_WORK_IN_PLACE_H_
