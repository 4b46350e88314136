#include "weft/platform/cuda/nccl_api.h"

#include <optional>

#include "weft/platform/cuda/library.h"
#include "weft/platform/error.h"

namespace weft::cuda {
namespace {

std::optional<NcclApi> LoadApi() {
  const std::optional<Library> library =
      Library::Open(StrCat("libnccl.so.", NCCL_MAJOR));
  if (!library) return std::nullopt;
  return NcclApi{
      .error_string = WEFT_FIND_FUNCTION(*library, ncclGetErrorString),
      .get_unique_id = WEFT_FIND_FUNCTION(*library, ncclGetUniqueId),
      .init_rank = WEFT_FIND_FUNCTION(*library, ncclCommInitRankConfig),
      .get_state = WEFT_FIND_FUNCTION(*library, ncclCommGetAsyncError),
      .finalize = WEFT_FIND_FUNCTION(*library, ncclCommFinalize),
      .destroy = WEFT_FIND_FUNCTION(*library, ncclCommDestroy),
      .abort = WEFT_FIND_FUNCTION(*library, ncclCommAbort),
      .group_start = WEFT_FIND_FUNCTION(*library, ncclGroupStart),
      .group_end = WEFT_FIND_FUNCTION(*library, ncclGroupEnd),
      .send = WEFT_FIND_FUNCTION(*library, ncclSend),
      .receive = WEFT_FIND_FUNCTION(*library, ncclRecv),
      .broadcast = WEFT_FIND_FUNCTION(*library, ncclBroadcast),
      .all_gather = WEFT_FIND_FUNCTION(*library, ncclAllGather),
      .reduce = WEFT_FIND_FUNCTION(*library, ncclReduce),
      .all_reduce = WEFT_FIND_FUNCTION(*library, ncclAllReduce),
      .reduce_scatter = WEFT_FIND_FUNCTION(*library, ncclReduceScatter),
  };
}

}  // namespace

const NcclApi* NcclApi::Load() {
  static const std::optional<NcclApi> api = LoadApi();
  return api ? &*api : nullptr;
}

void NcclApi::Check(ncclResult_t result, std::string_view action) const {
  if (result == ncclSuccess || result == ncclInProgress) return;
  Fail(ErrorCode::kFailed, "NCCL: ", action, " failed: ", error_string(result));
}

}  // namespace weft::cuda
