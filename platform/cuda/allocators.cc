#include "weft/platform/cuda/allocators.h"

#include "weft/platform/cuda/runtime.h"
#include "weft/platform/strings.h"

namespace weft::cuda {

void* GpuAllocator::Allocate(size_t bytes) {
  const auto lock = ExcludeCollectives();
  const DeviceGuard guard(gpu_);
  guard.Require();
  if (source_) return source_->Allocate(bytes);
  void* memory = nullptr;
  Check(cudaMalloc(&memory, bytes), gpu_,
        StrCat("allocating ", bytes, " bytes"));
  return memory;
}

void GpuAllocator::Free(void* memory) noexcept {
  const auto lock = ExcludeCollectives();
  const DeviceGuard guard(gpu_);
  if (source_) return source_->Free(memory);
  Ignore(cudaFree(memory));
}

void* PinnedAllocator::Allocate(size_t bytes) {
  const auto lock = ExcludeCollectives();
  const DeviceGuard guard(gpu_);
  void* memory = nullptr;
  Check(cudaHostAlloc(&memory, bytes,
                      cudaHostAllocPortable | cudaHostAllocMapped),
        gpu_, StrCat("allocating ", bytes, " bytes of pinned host memory"));
  return memory;
}

void PinnedAllocator::Free(void* memory) noexcept {
  const auto lock = ExcludeCollectives();
  const DeviceGuard guard(gpu_);
  Ignore(cudaFreeHost(memory));
}

}  // namespace weft::cuda
