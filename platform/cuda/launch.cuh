// The one way that weft's kernels are launched, and what their bodies share.

#ifndef WEFT_PLATFORM_CUDA_LAUNCH_CUH_
#define WEFT_PLATFORM_CUDA_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "weft/platform/cuda/fault.h"
#include "weft/platform/cuda/grid.h"
#include "weft/platform/cuda/runtime.h"
#include "weft/platform/cuda/stream.h"

namespace weft::cuda {

template <typename Body>
__global__ void __launch_bounds__(kBlockSize)
    BlockKernel(const __grid_constant__ Body body, int64_t blocks) {
  for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x) {
    body(block);
  }
}

// Queues body(block) for each block in [0, blocks). All kBlockSize threads of
// a block make the call together, so they may synchronise.
template <typename Body>
void ForEachBlock(const CudaStream& stream, int64_t blocks, const Body& body) {
  if (blocks == 0) return;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(std::min(blocks, kMaxBlocks)));
  config.blockDim = dim3(kBlockSize);
  config.stream = stream.handle();
  const DeviceGuard guard(stream.gpu());
  Check(cudaLaunchKernelEx(&config, BlockKernel<Body>, body, blocks),
        stream.gpu(), "launching a kernel");
}

template <typename Body>
struct EachElement {
  __device__ void operator()(int64_t block) const {
    const int64_t i = block * kBlockSize + threadIdx.x;
    if (i < count) body(i);
  }

  Body body;
  int64_t count;
};

// Queues body(i) for each i in [0, count), neighbours on neighbouring threads.
template <typename Body>
void ForEach(const CudaStream& stream, int64_t count, const Body& body) {
  ForEachBlock(stream, DivideUp(count, kBlockSize),
               EachElement<Body>{body, count});
}

// Keeps an earlier kernel's fault. Threads of one kernel may race here, but
// they differ only in `value`, and any one of theirs will do.
__device__ inline void Raise(const FaultSite& site, int64_t value = 0,
                             int64_t limit = 0) {
  volatile Fault* fault = site.fault;
  if (fault->thrower != nullptr) return;
  fault->value = value;
  fault->limit = limit;
  __threadfence_system();
  fault->thrower = site.thrower;
}

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_LAUNCH_CUH_
