// A non-blocking CUDA stream, and what its kernels need: a place for faults and
// library handles of its own. Every method sets the current device itself.

#ifndef WEFT_PLATFORM_CUDA_STREAM_H_
#define WEFT_PLATFORM_CUDA_STREAM_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <typeindex>
#include <vector>

#include "weft/platform/allocator.h"
#include "weft/platform/cuda/allocators.h"
#include "weft/platform/cuda/fault.h"
#include "weft/platform/stream.h"

namespace weft::cuda {

class Blas;
class FaultLog;

class CudaStream : public Stream {
 public:
  // While one lives, the stream's new fault sites are that op's.
  class Preparing {
   public:
    Preparing(CudaStream& stream, std::string_view description);
    ~Preparing();

    Preparing(const Preparing&) = delete;
    Preparing& operator=(const Preparing&) = delete;

   private:
    CudaStream& stream_;
    std::string_view outer_;
  };

  explicit CudaStream(int gpu);

  // Waits for queued work.
  ~CudaStream() override;

  // Throws kInvalidArgument if `stream` is null or of another back end.
  static CudaStream& From(Stream* stream);

  int gpu() const { return gpu_; }
  cudaStream_t handle() const { return handle_; }

  // Call it while preparing. The error starts with `description`, by default
  // that of the op which is being prepared.
  FaultSite NewFaultSite(Fault::Thrower thrower,
                         std::string_view description = {}) const;

  // The first call loads cuBLAS and allocates, so make it while preparing.
  // Throws kUnavailable if the library is not installed.
  Blas& blas();

  // The same for any library: this stream's own Handle(gpu(), handle()).
  template <typename Handle>
  Handle& library() {
    return *static_cast<Handle*>(FindLibrary(typeid(Handle), [this] {
      return std::shared_ptr<void>(std::make_shared<Handle>(gpu_, handle_));
    }));
  }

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

  // As a CUDA graph. If `queue` throws, or makes a call that cannot be
  // captured, this throws too, with nothing queued and the stream as usable as
  // before.
  std::unique_ptr<CapturedWork> Capture(FunctionRef<void()> queue) override;

  void ThrowIfFailed() override;
  void* native_handle() const override { return handle_; }

 private:
  void* FindLibrary(std::type_index type,
                    FunctionRef<std::shared_ptr<void>()> open);

  int gpu_;
  std::unique_ptr<FaultLog> faults_;
  std::string_view preparing_;
  std::map<std::type_index, std::shared_ptr<void>> libraries_;
  std::mutex capture_mutex_;  // A query would spoil a capture.
  cudaStream_t handle_ = nullptr;
};

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_STREAM_H_
