// Ops that compute nothing, and so serve every element type.

#ifndef WEFT_OPERATORS_SHAPE_SHAPE_OPS_H_
#define WEFT_OPERATORS_SHAPE_SHAPE_OPS_H_

#include "weft/framework/core/op_registry.h"

namespace weft::operators {

// Those whose result is known while planning.
void RegisterConstantOps(OpRegistry& ops);

// Those that give the same bytes another shape.
void RegisterViewOps(OpRegistry& ops);

// Those that copy elements to other places.
void RegisterMovementOps(OpRegistry& ops);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_SHAPE_SHAPE_OPS_H_
