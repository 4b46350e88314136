// Softmax, its logarithm and their gradients.

#ifndef WEFT_OPERATORS_SOFTMAX_SOFTMAX_OPS_H_
#define WEFT_OPERATORS_SOFTMAX_SOFTMAX_OPS_H_

#include "weft/framework/core/op_registry.h"

namespace weft::operators {

void RegisterSoftmaxOps(OpRegistry& ops);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_SOFTMAX_SOFTMAX_OPS_H_
