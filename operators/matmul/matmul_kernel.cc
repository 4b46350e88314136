#include "weft/operators/matmul/matmul_kernel.h"

#include <algorithm>

#include "weft/operators/common/chunks.h"
#include "weft/operators/common/kernels.h"
#include "weft/operators/common/loop_nest.h"
#include "weft/operators/common/onednn.h"
#include "weft/operators/elementwise/functors.h"
#include "weft/operators/matmul/matmul_sizes.h"

namespace weft::operators {
namespace {

// Counts in matrices.
LoopNest BatchNest(const MatMulSizes& sizes) {
  return BroadcastNest({sizes.a_batch, sizes.b_batch}, sizes.batch);
}

dnnl::memory::desc Matrices(int64_t count, int64_t rows, int64_t columns,
                            bool transposed) {
  using Tag = dnnl::memory::format_tag;
  constexpr auto kType = dnnl::memory::data_type::f32;
  return {{count, rows, columns}, kType, transposed ? Tag::acb : Tag::abc};
}

// oneDNN takes the innermost batch axis, and a loop the others: its fast
// kernels do not cover every way to broadcast several.
Kernel PrepareWithOneDnn(OneDnn& onednn, const MatMulSizes& sizes) {
  const LoopNest nest = BatchNest(sizes);
  const int64_t count = nest.sizes.back();
  const auto count_of = [&](int operand) {
    return nest.strides[operand].back() == 0 ? 1 : count;
  };
  const OneDnn::Step multiply = onednn.Add(
      dnnl::matmul::primitive_desc(
          onednn.engine(),
          Matrices(count_of(0), sizes.m, sizes.k, sizes.transpose_a),
          Matrices(count_of(1), sizes.k, sizes.n, sizes.transpose_b),
          Matrices(count, sizes.m, sizes.n, false), onednn.attributes()),
      {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
  const int64_t products = NumElements(sizes.batch);
  return [=, &onednn](const KernelContext& kernel) {
    nest.ForEachRun(0, products, [&](const LoopNest::Run& run) {
      onednn.Run(kernel, multiply,
                 {kernel.input<float>(0) + run.offsets[0] * sizes.m * sizes.k,
                  kernel.input<float>(1) + run.offsets[1] * sizes.k * sizes.n,
                  kernel.output<float>(0) + run.position * sizes.m * sizes.n});
    });
  };
}

template <typename T>
void MultiplyRow(const MatMulSizes& sizes, const T* a, const T* b, int64_t row,
                 T* y) {
  const int64_t m = sizes.m;
  const int64_t k = sizes.k;
  const int64_t n = sizes.n;
  std::fill_n(y, n, T{0});
  for (int64_t i = 0; i < k; ++i) {
    const T factor = sizes.transpose_a ? a[i * m + row] : a[row * k + i];
    if (sizes.transpose_b) {
      for (int64_t j = 0; j < n; ++j) y[j] += factor * b[j * k + i];
    } else {
#pragma omp simd
      for (int64_t j = 0; j < n; ++j) y[j] += factor * b[i * n + j];
    }
  }
}

template <typename T>
Kernel PrepareWithLoops(const MatMulSizes& sizes, int threads) {
  const LoopNest nest = BatchNest(sizes);
  const Chunks chunks(NumElements(sizes.batch) * sizes.m, sizes.k * sizes.n,
                      threads);
  return [=](const KernelContext& kernel) {
    chunks.Run(kernel.pool, [&](const Chunks::Chunk& chunk) {
      for (int64_t row = chunk.begin; row < chunk.end; ++row) {
        const int64_t product = row / sizes.m;
        nest.ForEachRun(product, product + 1, [&](const LoopNest::Run& run) {
          MultiplyRow(sizes,
                      kernel.input<T>(0) + run.offsets[0] * sizes.m * sizes.k,
                      kernel.input<T>(1) + run.offsets[1] * sizes.k * sizes.n,
                      row % sizes.m, kernel.output<T>(0) + row * sizes.n);
        });
      }
    });
  };
}

}  // namespace

Kernel PrepareMatMul(PrepareContext& context) {
  MatMulSizes sizes(context.signature.attributes, context.inputs[0].shape,
                    context.inputs[1].shape);
  if (sizes.k == 0) return PrepareZeros(context);

  // Matrices that all meet the same b are one tall matrix.
  if (NumElements(sizes.b_batch) == 1 && !sizes.transpose_a) {
    sizes.m *= NumElements(sizes.batch);
    sizes.a_batch = sizes.b_batch = sizes.batch = {};
  }
  const DataType dtype = context.outputs[0].dtype;
  if (dtype == DataType::kFloat32) {
    return OneDnn::Prepare(context, [&](OneDnn& onednn) {
      return PrepareWithOneDnn(onednn, sizes);
    });
  }
  return Dispatch<double, int32_t, int64_t>(dtype, [&]<typename T>(T) {
    return PrepareWithLoops<functors::Wrapping<T>>(sizes, context.threads);
  });
}

}  // namespace weft::operators
