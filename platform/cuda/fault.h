// How a kernel reports bad data. An assertion or a trap would end the process's
// use of the GPU, so the kernel notes the fault, writes a harmless result and
// goes on. The stream's ThrowIfFailed() turns the note into an Error.

#ifndef WEFT_PLATFORM_CUDA_FAULT_H_
#define WEFT_PLATFORM_CUDA_FAULT_H_

#include <cstdint>

namespace weft::cuda {

// One for each stream, in pinned host memory, so that looking costs no copy.
struct Fault {
  // A host function that throws the error. The GPU only stores its address.
  using Thrower = void (*)(int64_t value, int64_t limit);

  Thrower thrower = nullptr;  // Null while all is well. Written last.
  int64_t value = 0;
  int64_t limit = 0;
};

// What a kernel takes along to report one kind of fault, with launch.cuh's
// Raise().
struct FaultSite {
  Fault* fault;
  Fault::Thrower thrower;
};

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_FAULT_H_
