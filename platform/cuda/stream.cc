#include "weft/platform/cuda/stream.h"

#include <atomic>
#include <new>

#include "weft/platform/cuda/accumulate.h"
#include "weft/platform/cuda/blas.h"
#include "weft/platform/cuda/runtime.h"
#include "weft/platform/error.h"

namespace weft::cuda {
namespace {

class CudaEvent final : public Event {
 public:
  CudaEvent(int gpu, bool timed) : gpu_(gpu) {
    const DeviceGuard guard(gpu_);
    Check(cudaEventCreateWithFlags(
              &handle_, timed ? cudaEventDefault : cudaEventDisableTiming),
          gpu_, "creating an event");
  }

  ~CudaEvent() override {
    const DeviceGuard guard(gpu_);
    Ignore(cudaEventDestroy(handle_));
  }

  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;

  static cudaEvent_t HandleOf(const Event& event) {
    const auto* ours = dynamic_cast<const CudaEvent*>(&event);
    if (ours == nullptr) {
      Fail(ErrorCode::kInvalidArgument, "the event is not a GPU's");
    }
    return ours->handle_;
  }

  // After a failure nothing more will run, and the stream reports why.
  bool Done() override {
    const cudaError_t status = cudaEventQuery(handle_);
    Ignore(status);
    return status != cudaErrorNotReady;
  }

  double MillisecondsSince(const Event& earlier) const override {
    const DeviceGuard guard(gpu_);
    float milliseconds = 0;
    Check(cudaEventElapsedTime(&milliseconds, HandleOf(earlier), handle_), gpu_,
          "timing events");
    return milliseconds;
  }

 private:
  int gpu_;
  cudaEvent_t handle_ = nullptr;
};

}  // namespace

CudaStream::CudaStream(int gpu)
    : gpu_(gpu),
      pinned_(gpu),
      fault_memory_(pinned_, sizeof(Fault)),
      fault_(new (fault_memory_.data()) Fault) {
  const DeviceGuard guard(gpu_);
  Check(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking), gpu_,
        "creating a stream");
}

CudaStream::~CudaStream() {
  blas_.reset();
  const DeviceGuard guard(gpu_);
  Ignore(cudaStreamDestroy(handle_));
}

CudaStream& CudaStream::From(Stream* stream) {
  auto* ours = dynamic_cast<CudaStream*>(stream);
  if (ours == nullptr) {
    Fail(ErrorCode::kInvalidArgument, "a CUDA kernel needs a GPU's stream");
  }
  return *ours;
}

Blas& CudaStream::blas() {
  const auto lock = ExcludeCollectives();
  if (!blas_) blas_ = std::make_unique<Blas>(gpu_, handle_);
  return *blas_;
}

void CudaStream::Zero(void* memory, size_t bytes) {
  if (bytes == 0) return;
  const DeviceGuard guard(gpu_);
  Check(cudaMemsetAsync(memory, 0, bytes, handle_), gpu_, "clearing memory");
}

std::unique_ptr<Event> CudaStream::NewEvent(bool timed) {
  return std::make_unique<CudaEvent>(gpu_, timed);
}

void CudaStream::Record(Event& event) {
  const DeviceGuard guard(gpu_);
  Check(cudaEventRecord(CudaEvent::HandleOf(event), handle_), gpu_,
        "recording an event");
}

void CudaStream::Wait(const Event& event) {
  const DeviceGuard guard(gpu_);
  Check(cudaStreamWaitEvent(handle_, CudaEvent::HandleOf(event),
                            cudaEventWaitDefault),
        gpu_, "waiting for an event");
}

void CudaStream::Copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0 || to == from) return;
  const DeviceGuard guard(gpu_);
  // The host and all GPUs share one address space, so the addresses tell the
  // driver the direction, also between two GPUs.
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle_), gpu_,
        "copying");
}

void CudaStream::Accumulate(void* into, const void* term, int64_t count,
                            DataType dtype, Reduction reduction) {
  LaunchAccumulate(*this, into, term, count, dtype, reduction);
}

void CudaStream::Launch(std::string_view name, std::vector<Access> /*accesses*/,
                        std::function<void()> /*work*/) {
  Fail(ErrorCode::kUnsupported, "cuda:", gpu_, " cannot run ", name,
       ", which is host code");
}

void CudaStream::ThrowIfFailed() {
  if (const Fault fault = TakeFault(); fault.thrower != nullptr) {
    try {
      fault.thrower(fault.value, fault.limit);
    } catch (...) {
      RethrowWithContext(StrCat("a kernel on cuda:", gpu_));
    }
  }

  const cudaError_t status = cudaStreamQuery(handle_);
  Ignore(status);
  if (status != cudaErrorNotReady) Check(status, gpu_, "queued work");
}

Fault CudaStream::TakeFault() {
  const std::scoped_lock lock(fault_mutex_);
  const std::atomic_ref thrower(fault_->thrower);
  if (thrower.load() == nullptr) return {};
  const Fault fault = *fault_;
  thrower.store(nullptr);
  return fault;
}

}  // namespace weft::cuda
