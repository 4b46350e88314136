#include "weft/operators/builtin_ops.h"

#include "weft/operators/cuda/kernels.h"
#include "weft/operators/elementwise/elementwise_ops.h"
#include "weft/operators/loss/loss_ops.h"
#include "weft/operators/matmul/matmul_ops.h"
#include "weft/operators/optimizers/optimizers.h"
#include "weft/operators/reduce/reduce_ops.h"
#include "weft/operators/sequence/sequence_ops.h"
#include "weft/operators/shape/shape_ops.h"
#include "weft/operators/softmax/softmax_ops.h"
#include "weft/operators/sparse/sparse_ops.h"
#include "weft/operators/window/window_ops.h"

namespace weft {

OpRegistry BuiltinOps() {
  OpRegistry ops;
  operators::RegisterConstantOps(ops);
  operators::RegisterViewOps(ops);
  operators::RegisterMovementOps(ops);
  operators::RegisterElementwiseOps(ops);
  operators::RegisterReduceOps(ops);
  operators::RegisterMatMulOps(ops);
  operators::RegisterConvOps(ops);
  operators::RegisterMaxPoolOps(ops);
  operators::RegisterSoftmaxOps(ops);
  operators::RegisterLossOps(ops);
  operators::RegisterSequenceOps(ops);
  operators::RegisterSparseOps(ops);
  RegisterOptimizerOps(ops);
  RegisterCudaKernels(ops);  // Last, since it adds to the others.
  return ops;
}

}  // namespace weft
