// Matrix products.

#ifndef WEFT_OPERATORS_MATMUL_MATMUL_OPS_H_
#define WEFT_OPERATORS_MATMUL_MATMUL_OPS_H_

#include "weft/framework/core/op_registry.h"

namespace weft::operators {

void RegisterMatMulOps(OpRegistry& ops);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_MATMUL_MATMUL_OPS_H_
