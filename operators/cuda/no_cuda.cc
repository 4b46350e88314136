// The kernels of a build without CUDA.

#include "weft/operators/cuda/kernels.h"

namespace weft {

void RegisterCudaKernels(OpRegistry& /*ops*/) {}

}  // namespace weft
