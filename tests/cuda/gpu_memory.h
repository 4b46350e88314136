// Moves tensors to and from a device, for tests below the executor.

#ifndef WEFT_TESTS_CUDA_GPU_MEMORY_H_
#define WEFT_TESTS_CUDA_GPU_MEMORY_H_

#include <chrono>
#include <memory>

#include "weft/framework/core/tensor.h"
#include "weft/platform/device.h"
#include "weft/platform/error.h"

namespace weft {

inline Buffer Upload(Device& device, const Tensor& tensor) {
  Buffer buffer(device.allocator(), tensor.bytes());
  device.Upload(buffer.data(), tensor.data(), tensor.bytes());
  return buffer;
}

inline Tensor Download(Device& device, const Buffer& buffer,
                       const TensorType& type) {
  Tensor tensor(type);
  device.Download(tensor.data(), buffer.data(), tensor.bytes());
  return tensor;
}

// Returns when all that is queued on `stream` has finished well.
inline void Finish(Stream& stream) {
  const std::unique_ptr<Event> event = stream.NewEvent(/*timed=*/false);
  stream.Record(*event);
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!event->Done()) {
    stream.ThrowIfFailed();
    if (std::chrono::steady_clock::now() > deadline) {
      stream.Abort();
      Fail(ErrorCode::kTimeout, "the stream did not finish");
    }
  }
  stream.ThrowIfFailed();
}

}  // namespace weft

#endif  // WEFT_TESTS_CUDA_GPU_MEMORY_H_
