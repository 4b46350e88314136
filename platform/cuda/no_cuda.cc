// The back end of a build without CUDA.

#include "weft/platform/cuda/backend.h"
#include "weft/platform/error.h"

namespace weft::cuda {
namespace {

constexpr std::string_view kReason = "weft was built without CUDA";

}  // namespace

std::vector<std::string> DescribeGpus() {
  Fail(ErrorCode::kUnavailable, kReason);
}

std::shared_ptr<Device> OpenDevice(
    int index, const std::shared_ptr<Allocator>& /*memory*/) {
  Fail(ErrorCode::kUnavailable, "cuda:", index, " is unavailable: ", kReason);
}

std::string WhyNoNccl() { return std::string(kReason); }

std::unique_ptr<Communicator> OpenNcclCommunicator(
    std::span<const std::shared_ptr<Device>> /*devices*/) {
  return nullptr;
}

std::string WhyNoNccl(std::span<const std::shared_ptr<Device>> /*devices*/,
                      ProcessGroup& /*group*/,
                      ProcessGroup::Seconds /*timeout*/) {
  return WhyNoNccl();
}

std::unique_ptr<Communicator> OpenNcclCommunicator(
    std::span<const std::shared_ptr<Device>> /*devices*/,
    ProcessGroup& /*group*/, ProcessGroup::Seconds /*timeout*/) {
  Fail(ErrorCode::kUnavailable, kReason);
}

}  // namespace weft::cuda
