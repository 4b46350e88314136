// weft.MatMul, by cuBLAS.

#include <cstdint>
#include <limits>

#include "weft/operators/common/loop_nest.h"
#include "weft/operators/common/rules.h"
#include "weft/operators/cuda/families.h"
#include "weft/operators/matmul/matmul_sizes.h"
#include "weft/platform/cuda/blas.h"
#include "weft/platform/cuda/stream.h"
#include "weft/platform/error.h"

namespace weft::cuda {
namespace {

using operators::LoopNest;
using operators::MatMulSizes;

int ToInt(int64_t size) {
  if (size > std::numeric_limits<int>::max()) {
    Fail(ErrorCode::kUnsupported, "a size of ", size,
         " is too large for a matrix product on a GPU");
  }
  return static_cast<int>(size);
}

// One call of cuBLAS covers the innermost axis of the batch.
template <typename T>
Kernel PrepareProducts(const MatMulSizes& sizes, Blas& blas) {
  const LoopNest nest =
      operators::BroadcastNest({sizes.a_batch, sizes.b_batch}, sizes.batch);
  const int64_t count = NumElements(sizes.batch);
  const int64_t a_size = sizes.m * sizes.k;
  const int64_t b_size = sizes.k * sizes.n;
  const int64_t c_size = sizes.m * sizes.n;
  const Product product = {.m = ToInt(sizes.m),
                           .n = ToInt(sizes.n),
                           .k = ToInt(sizes.k),
                           .transpose_a = sizes.transpose_a,
                           .transpose_b = sizes.transpose_b,
                           .batch = ToInt(nest.sizes.back()),
                           .stride_a = nest.strides[0].back() * a_size,
                           .stride_b = nest.strides[1].back() * b_size};
  return [=, &blas](const KernelContext& context) {
    nest.ForEachRun(0, count, [&](const LoopNest::Run& run) {
      blas.Multiply(product, context.input<T>(0) + run.offsets[0] * a_size,
                    context.input<T>(1) + run.offsets[1] * b_size,
                    context.output<T>(0) + run.position * c_size);
    });
  };
}

Kernel PrepareMatMul(PrepareContext& context) {
  CudaStream& stream = CudaStream::From(context.stream);
  const MatMulSizes sizes(context.signature.attributes, context.inputs[0].shape,
                          context.inputs[1].shape);
  if (sizes.k == 0) return ZeroKernel(context);
  return operators::DispatchFloats(
      context.outputs[0].dtype,
      [&]<typename T>(T) { return PrepareProducts<T>(sizes, stream.blas()); });
}

}  // namespace

void AddMatMulKernel(OpRegistry& ops) {
  AddKernel(ops, "weft.MatMul", PrepareMatMul);
}

}  // namespace weft::cuda
