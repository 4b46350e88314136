// A GPU's memory, and host memory that GPUs reach directly.

#ifndef WEFT_PLATFORM_CUDA_ALLOCATORS_H_
#define WEFT_PLATFORM_CUDA_ALLOCATORS_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "weft/platform/allocator.h"

namespace weft::cuda {

class GpuAllocator final : public Allocator {
 public:
  // If `source` is given, it is called in place of cudaMalloc and cudaFree.
  explicit GpuAllocator(int gpu, std::shared_ptr<Allocator> source = {})
      : gpu_(gpu), source_(std::move(source)) {}

  void* Allocate(size_t bytes) override;
  void Free(void* memory) noexcept override;

 private:
  int gpu_;
  std::shared_ptr<Allocator> source_;
};

// The memory has the same address on the host and on every GPU.
class PinnedAllocator final : public Allocator {
 public:
  explicit PinnedAllocator(int gpu) : gpu_(gpu) {}

  void* Allocate(size_t bytes) override;
  void Free(void* memory) noexcept override;

 private:
  int gpu_;
};

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_ALLOCATORS_H_
