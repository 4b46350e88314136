// The CUDA kernels of the built-in primitives.

#ifndef WEFT_OPERATORS_CUDA_KERNELS_H_
#define WEFT_OPERATORS_CUDA_KERNELS_H_

#include "weft/framework/core/op_registry.h"

namespace weft {

// `ops` must have the built-in primitives. Needs no GPU, and does nothing in a
// build without CUDA.
void RegisterCudaKernels(OpRegistry& ops);

}  // namespace weft

#endif  // WEFT_OPERATORS_CUDA_KERNELS_H_
