// Fuses small all-reduces, reduces and broadcasts, each kind among itself, so
// that they share the cost of starting.
//
// A bucket takes consecutive collectives of its kind until it is full or a
// handle depends on one of them. It runs where its last member stood, which is
// as soon as all of it is ready. So a bucket of gradients still overlaps the
// rest of the backward pass.

#ifndef WEFT_DETAILS_PASSES_BUCKET_COLLECTIVES_H_
#define WEFT_DETAILS_PASSES_BUCKET_COLLECTIVES_H_

#include <cstddef>

#include "weft/details/ssa_graph.h"

namespace weft::details {

// A bucket is full at `bucket_bytes`. A collective of that size or more stays
// alone, so 0 fuses nothing. The graph must have no fused handle yet.
void BucketCollectives(SsaGraph& graph, size_t bucket_bytes);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_BUCKET_COLLECTIVES_H_
