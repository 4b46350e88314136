// Translates a Collective into NCCL's calls.

#ifndef WEFT_PLATFORM_CUDA_NCCL_CALLS_H_
#define WEFT_PLATFORM_CUDA_NCCL_CALLS_H_

#include <span>

#include "weft/platform/communicator.h"
#include "weft/platform/cuda/nccl_api.h"

namespace weft::cuda {

struct NcclRank {
  ncclComm_t comm;
  cudaStream_t stream;
};

// Makes the calls of all ranks, so it must run inside a group.
void CallNccl(const NcclApi& nccl, std::span<const NcclRank> ranks,
              const Collective& collective);

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_NCCL_CALLS_H_
