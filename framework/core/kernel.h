// Kernels do a primitive's work on one device, in two stages. A KernelFactory
// runs once, when a plan is bound to its devices, and does all that shapes
// alone decide. The Kernel that it returns runs at every step.
//
// A kernel's outputs depend on its inputs alone: it may run once on each
// device, on a shard, or just once while planning. It does not allocate or
// wait, it accepts empty inputs, and it reports bad data by throwing. It is not
// prepared or run when all its outputs are empty.
//
// A Kernel owns what it captures, and lives as long as its plan. It is called
// on any thread, but by one at a time; those that one factory made for
// different devices run at once. A context and its memory are weft's, and are
// lent for the call.

#ifndef WEFT_FRAMEWORK_CORE_KERNEL_H_
#define WEFT_FRAMEWORK_CORE_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "weft/framework/core/signature.h"
#include "weft/platform/stream.h"
#include "weft/platform/thread_pool.h"

namespace weft {

// Where a device's part of a value lies in the whole, in row-major order: in
// runs of `run` elements, which start at `offset` and are `stride` apart.
struct Shard {
  constexpr int64_t WholeIndex(int64_t index) const {
    return offset + index / run * stride + index % run;
  }

  int64_t offset = 0;
  int64_t run = INT64_MAX;
  int64_t stride = 0;
};

// Valid only during the call of the factory.
struct PrepareContext {
  // Attributes, constants, and shapes over the whole batch.
  const Signature& signature;

  // The shapes that this device works on.
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;

  // How many threads it is worth dividing the work for. A kernel's chunks
  // follow from this and its shapes alone, so that its bits repeat.
  int threads = 1;

  // The stream that the kernel will run on; null on a CPU device.
  Stream* stream = nullptr;

  // Of output 0, for a kernel whose results depend on their positions.
  Shard shard = {};

  // Whether a GPU may round float32 factors to TF32, which keeps 10 bits.
  bool tf32 = false;

  // Names the op, for a fault that is found after the kernel has been queued.
  std::string_view description = {};

  // The factory sets this to ask for KernelContext::scratch.
  size_t scratch_bytes = 0;
};

struct KernelContext {
  template <typename T>
  const T* input(int i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <typename T>
  T* output(int i) const {
    return static_cast<T*>(outputs[i]);
  }

  // Dense and row-major, in the device's memory. Inputs that are not data, and
  // empty values, may be null.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;

  // Uninitialised, and the kernel's own until it finishes.
  void* scratch = nullptr;

  ThreadPool* pool = nullptr;  // For CPU kernels.
  Stream* stream = nullptr;    // For CUDA kernels.
};

using Kernel = std::function<void(const KernelContext&)>;
using KernelFactory = std::function<Kernel(PrepareContext&)>;

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_KERNEL_H_
