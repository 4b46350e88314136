#include "weft/operators/common/chunks.h"

#include <algorithm>

namespace weft::operators {
namespace {

// Fewer elements are done sooner than another thread can be given them.
constexpr int64_t kMinChunkCost = 32768;

}  // namespace

Chunks::Chunks(int64_t items, int64_t item_cost, int threads) : items_(items) {
  const int64_t min_items =
      DivideRoundingUp(kMinChunkCost, std::max<int64_t>(item_cost, 1));
  count_ = std::clamp<int64_t>(items / min_items, 1, threads);
}

void Chunks::Run(ThreadPool* pool, FunctionRef<void(const Chunk&)> body) const {
  if (count_ == 1) {
    body({0, 0, items_});
    return;
  }
  pool->ParallelFor(count_, [&](int64_t i) {
    body({i, items_ * i / count_, items_ * (i + 1) / count_});
  });
}

}  // namespace weft::operators
