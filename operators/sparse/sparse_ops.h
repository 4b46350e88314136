// The primitives that take a sparse value as its parts: `rows`, an int64[n] of
// ids that may repeat, and `values`, with one row for each.

#ifndef WEFT_OPERATORS_SPARSE_SPARSE_OPS_H_
#define WEFT_OPERATORS_SPARSE_SPARSE_OPS_H_

#include "weft/framework/core/op_registry.h"

namespace weft::operators {

void RegisterSparseOps(OpRegistry& ops);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_SPARSE_SPARSE_OPS_H_
