// The shape of every launch, for kernels and for the host code that plans them.

#ifndef WEFT_PLATFORM_CUDA_GRID_H_
#define WEFT_PLATFORM_CUDA_GRID_H_

#include <cstdint>

namespace weft::cuda {

// Threads in a block.
inline constexpr int kBlockSize = 256;

// Several times what the largest GPUs hold at once. Blocks loop over the rest,
// so no size is too large for a grid.
inline constexpr int64_t kMaxBlocks = 8192;

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_GRID_H_
