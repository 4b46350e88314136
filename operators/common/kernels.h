// CPU kernels that several families share.

#ifndef WEFT_OPERATORS_COMMON_KERNELS_H_
#define WEFT_OPERATORS_COMMON_KERNELS_H_

#include "weft/framework/core/kernel.h"
#include "weft/framework/core/op_registry.h"

namespace weft::operators {

// Fills every output with zeros: the sum of no terms.
Kernel PrepareZeros(const PrepareContext& context);

// Gives an op without data inputs the shape rule and kernel that yield `value`.
OpDef KnownWhilePlanning(OpDef def, Tensor (*value)(const Signature&));

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_COMMON_KERNELS_H_
