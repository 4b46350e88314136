// The ops that update a parameter, and its optimizer's state, from a gradient.

#ifndef WEFT_OPERATORS_OPTIMIZERS_OPTIMIZERS_H_
#define WEFT_OPERATORS_OPTIMIZERS_OPTIMIZERS_H_

#include "weft/framework/core/op_registry.h"

namespace weft {

// Adds weft.Sgd, weft.Momentum and weft.Adam.
void RegisterOptimizerOps(OpRegistry& ops);

}  // namespace weft

#endif  // WEFT_OPERATORS_OPTIMIZERS_OPTIMIZERS_H_
