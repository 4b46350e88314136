// The kernel behind Stream::Accumulate().

#ifndef WEFT_PLATFORM_CUDA_ACCUMULATE_H_
#define WEFT_PLATFORM_CUDA_ACCUMULATE_H_

#include <cstdint>

#include "weft/platform/cuda/stream.h"
#include "weft/platform/data_type.h"

namespace weft::cuda {

void LaunchAccumulate(const CudaStream& stream, void* into, const void* term,
                      int64_t count, DataType dtype, Reduction reduction);

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_ACCUMULATE_H_
