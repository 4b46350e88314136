#include "weft/operators/cuda/teams.h"

#include <algorithm>
#include <bit>

#include "weft/operators/common/loop_nest.h"

namespace weft::cuda {
namespace {

// So many neighbouring reads are served as one.
constexpr int kWarpSize = 32;

// A line is cut when a thread would otherwise add more than this in a row: the
// parts keep more of the GPU busy, and lose less to rounding.
constexpr int64_t kTermsPerThread = 64;

// Enough to fill a GPU with one line.
constexpr int64_t kMaxParts = 2048;

int PowerOfTwoFor(int64_t count, int limit) {
  return std::bit_ceil<unsigned>(std::min<int64_t>(count, limit));
}

SumPass PlanPass(const Shape& shape, const std::vector<bool>& summed,
                 int64_t max_parts) {
  Shape kept_sizes = shape;
  Shape summed_sizes = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    (summed[axis] ? kept_sizes : summed_sizes)[axis] = 1;
  }
  const Shape strides = operators::BroadcastStrides(shape, shape);
  const operators::LoopNest starts = operators::Collapse(kept_sizes, {strides});
  const operators::LoopNest elements =
      operators::Collapse(summed_sizes, {strides});

  const int64_t length = NumElements(summed_sizes);
  const Teams teams(length,
                    starts.strides[0].back() == 1 ? starts.sizes.back() : 1);
  const int64_t rounds =
      std::max(kTermsPerThread, DivideUp(length, max_parts * teams.size()));
  const int64_t part_length = rounds * teams.size();
  return {.starts = Walk(starts),
          .elements = Walk(elements),
          .lines = NumElements(kept_sizes),
          .length = length,
          .parts = DivideUp(length, part_length),
          .part_length = part_length,
          .teams = teams};
}

}  // namespace

Teams::Teams(int64_t length, int64_t interleaved)
    : size_(PowerOfTwoFor(length,
                          kBlockSize / PowerOfTwoFor(interleaved, kWarpSize))),
      spacing_(interleaved == 1 ? 1 : kBlockSize / size_) {}

std::vector<SumPass> PlanSum(const Shape& shape,
                             const std::vector<bool>& summed) {
  const SumPass first = PlanPass(shape, summed, kMaxParts);
  if (first.parts == 1) return {first};
  return {first, PlanPass({first.parts, first.lines}, {true, false}, 1)};
}

}  // namespace weft::cuda
