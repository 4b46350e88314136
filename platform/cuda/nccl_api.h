// The functions of NCCL that weft calls.

#ifndef WEFT_PLATFORM_CUDA_NCCL_API_H_
#define WEFT_PLATFORM_CUDA_NCCL_API_H_

#include <nccl.h>

#include <string_view>

namespace weft::cuda {

struct NcclApi {
  // Null if the library is not installed. Needs no GPU. Thread-safe.
  static const NcclApi* Load();

  // Throws kFailed unless `result` is success, or says that the call goes on in
  // the background.
  void Check(ncclResult_t result, std::string_view action) const;

  decltype(&ncclGetErrorString) error_string;
  decltype(&ncclGetUniqueId) get_unique_id;
  decltype(&ncclCommInitRankConfig) init_rank;
  decltype(&ncclCommGetAsyncError) get_state;
  decltype(&ncclCommFinalize) finalize;
  decltype(&ncclCommDestroy) destroy;
  decltype(&ncclCommAbort) abort;
  decltype(&ncclGroupStart) group_start;
  decltype(&ncclGroupEnd) group_end;
  decltype(&ncclSend) send;
  decltype(&ncclRecv) receive;
  decltype(&ncclBroadcast) broadcast;
  decltype(&ncclAllGather) all_gather;
  decltype(&ncclReduce) reduce;
  decltype(&ncclAllReduce) all_reduce;
  decltype(&ncclReduceScatter) reduce_scatter;
};

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_NCCL_API_H_
