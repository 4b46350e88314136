// A non-blocking CUDA stream, and what its kernels need: a place for faults and
// library handles of its own. Every method sets the current device itself.

#ifndef WEFT_PLATFORM_CUDA_STREAM_H_
#define WEFT_PLATFORM_CUDA_STREAM_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "weft/platform/allocator.h"
#include "weft/platform/cuda/allocators.h"
#include "weft/platform/cuda/fault.h"
#include "weft/platform/stream.h"

namespace weft::cuda {

class Blas;

class CudaStream : public Stream {
 public:
  explicit CudaStream(int gpu);
  ~CudaStream() override;

  // Throws kInvalidArgument if `stream` is null or of another back end.
  static CudaStream& From(Stream* stream);

  int gpu() const { return gpu_; }
  cudaStream_t handle() const { return handle_; }

  FaultSite NewFaultSite(Fault::Thrower thrower) const {
    return {fault_, thrower};
  }

  // The first call loads cuBLAS and allocates, so make it while preparing.
  // Throws kUnavailable if the library is not installed.
  Blas& blas();

  // Queues the clearing of memory on this stream's GPU.
  void Zero(void* memory, size_t bytes);

  std::unique_ptr<Event> NewEvent(bool timed) override;
  void Record(Event& event) override;
  void Wait(const Event& event) override;

  // The driver may block the caller when a side is host memory that is not
  // pinned, or when both are on the host.
  void Copy(void* to, const void* from, size_t bytes) override;

  void Accumulate(void* into, const void* term, int64_t count, DataType dtype,
                  Reduction reduction) override;
  void Launch(std::string_view name, std::vector<Access> accesses,
              std::function<void()> work) override;
  void ThrowIfFailed() override;

 private:
  Fault TakeFault();

  int gpu_;
  PinnedAllocator pinned_;
  Buffer fault_memory_;
  Fault* fault_;
  std::mutex fault_mutex_;  // Between the host's readers.
  std::unique_ptr<Blas> blas_;
  cudaStream_t handle_ = nullptr;
};

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_STREAM_H_
