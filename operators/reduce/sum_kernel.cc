// A sum is a series of passes. Each adds up blocks along one axis and leaves a
// much smaller array, until every summed axis has size 1. Short blocks keep the
// rounding error low, and give threads work even when the result is a scalar.

#include "weft/operators/reduce/sum_kernel.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "weft/operators/common/chunks.h"
#include "weft/operators/common/kernels.h"
#include "weft/operators/common/loop_nest.h"
#include "weft/operators/common/rules.h"
#include "weft/operators/common/vector_math.h"
#include "weft/operators/elementwise/functors.h"
#include "weft/platform/allocator.h"

namespace weft::operators {
namespace {

// Terms in a block: contiguous ones are added pairwise, and rows one by one.
constexpr int64_t kContiguousBlock = 16384;
constexpr int64_t kRowBlock = 128;

// How many running sums of rows are kept at once, in the first-level cache.
constexpr int64_t kTileWidth = 1024;

// Turns [outer, size, inner] into [outer, blocks, inner].
class Pass {
 public:
  Pass(AxisSizes sizes, int threads)
      : sizes_(sizes),
        block_(sizes.inner == 1 ? kContiguousBlock : kRowBlock),
        blocks_(DivideRoundingUp(sizes.size, block_)),
        tiles_(DivideRoundingUp(sizes.inner, kTileWidth)),
        chunks_(
            sizes.outer * blocks_ * tiles_,
            std::min(sizes.size, block_) * std::min(sizes.inner, kTileWidth),
            threads) {}

  int64_t blocks() const { return blocks_; }

  template <typename T>
  void Run(const T* x, T* sums, ThreadPool* pool) const {
    chunks_.Run(pool, [&](const Chunks::Chunk& chunk) {
      for (int64_t i = chunk.begin; i < chunk.end; ++i) {
        SumTile(x, i / tiles_, i % tiles_ * kTileWidth, sums);
      }
    });
  }

 private:
  template <typename T>
  void SumTile(const T* x, int64_t block, int64_t column, T* sums) const {
    const auto [outer, size, inner] = sizes_;
    const int64_t first = block % blocks_ * block_;
    const int64_t terms = std::min(block_, size - first);
    x += (block / blocks_ * size + first) * inner + column;
    sums += block * inner + column;
    if (inner == 1) {
      *sums = SumOf(x, terms);
      return;
    }
    const int64_t width = std::min(kTileWidth, inner - column);
    std::copy_n(x, width, sums);
    for (int64_t row = 1; row < terms; ++row)
      AddTo(x + row * inner, width, sums);
  }

  AxisSizes sizes_;
  int64_t block_;
  int64_t blocks_;
  int64_t tiles_;
  Chunks chunks_;
};

}  // namespace

Kernel PrepareSum(PrepareContext& context, const std::vector<bool>& summed) {
  const TensorType& x = context.inputs[0];
  if (x.size() == 0) return PrepareZeros(context);

  Shape kept = x.shape;
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    if (summed[axis]) kept[axis] = 1;
  }
  const LoopNest nest = BroadcastNest({kept}, x.shape);

  // Results alternate between two buffers; the first two are the largest.
  std::vector<Pass> passes;
  std::vector<size_t> result_bytes;
  TensorType result{x.dtype, nest.sizes};
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    while (nest.strides[0][axis] == 0 && result.shape[axis] > 1) {
      passes.emplace_back(AroundAxis(result.shape, axis), context.threads);
      result.shape[axis] = passes.back().blocks();
      result_bytes.push_back(AlignUp(result.bytes()));
    }
  }
  // A shard of one row may have nothing to add, and is copied.
  if (passes.empty())
    passes.emplace_back(AxisSizes{1, 1, x.size()}, context.threads);
  result_bytes.resize(passes.size() - 1);  // The last is the output.
  result_bytes.resize(2);
  const std::array<size_t, 2> offsets = {0, result_bytes[0]};
  context.scratch_bytes = result_bytes[0] + result_bytes[1];

  return DispatchNumbers(x.dtype, [&]<typename Element>(Element) -> Kernel {
    using T = functors::Wrapping<Element>;
    return [=](const KernelContext& run) {
      const T* terms = run.input<T>(0);
      for (size_t i = 0; i + 1 < passes.size(); ++i) {
        T* sums = reinterpret_cast<T*>(static_cast<std::byte*>(run.scratch) +
                                       offsets[i % 2]);
        passes[i].Run(terms, sums, run.pool);
        terms = sums;
      }
      passes.back().Run(terms, run.output<T>(0), run.pool);
    };
  });
}

}  // namespace weft::operators
