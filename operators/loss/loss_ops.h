// Losses for classification.

#ifndef WEFT_OPERATORS_LOSS_LOSS_OPS_H_
#define WEFT_OPERATORS_LOSS_LOSS_OPS_H_

#include "weft/framework/core/op_registry.h"

namespace weft::operators {

void RegisterLossOps(OpRegistry& ops);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_LOSS_LOSS_OPS_H_
