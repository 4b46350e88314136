#include "weft/operators/cuda/kernels.h"

#include "weft/operators/cuda/families.h"

namespace weft {

void RegisterCudaKernels(OpRegistry& ops) {
  cuda::AddElementwiseKernels(ops);
  cuda::AddMatMulKernel(ops);
  cuda::AddReductionKernels(ops);
  cuda::AddTrainingKernels(ops);
}

}  // namespace weft
