// The CPU kernel of weft.MatMul: oneDNN's for float32, and a loop otherwise.

#ifndef WEFT_OPERATORS_MATMUL_MATMUL_KERNEL_H_
#define WEFT_OPERATORS_MATMUL_MATMUL_KERNEL_H_

#include "weft/framework/core/kernel.h"

namespace weft::operators {

Kernel PrepareMatMul(PrepareContext& context);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_MATMUL_MATMUL_KERNEL_H_
