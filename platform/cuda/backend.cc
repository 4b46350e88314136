#include "weft/platform/cuda/backend.h"

#include <cuda_runtime_api.h>

#include <map>
#include <string_view>

#include "weft/platform/cuda/allocators.h"
#include "weft/platform/cuda/nccl_api.h"
#include "weft/platform/cuda/nccl_communicator.h"
#include "weft/platform/cuda/runtime.h"
#include "weft/platform/cuda/stream.h"
#include "weft/platform/error.h"

namespace weft::cuda {
namespace {

class CudaDevice final : public Device {
 public:
  CudaDevice(int gpu, const std::shared_ptr<Allocator>& memory)
      : gpu_(gpu), allocator_(gpu, memory), pinned_(gpu), transfers_(gpu) {}

  Place place() const override { return {Backend::kCuda, gpu_}; }
  Allocator& allocator() override { return allocator_; }
  Allocator& staging_allocator() override { return pinned_; }

  std::unique_ptr<Stream> NewStream() override {
    return std::make_unique<CudaStream>(gpu_);
  }

  void Upload(void* to, const void* host, size_t bytes) override {
    Transfer(to, host, bytes);
  }
  void Download(void* host, const void* from, size_t bytes) override {
    Transfer(host, from, bytes);
  }

 private:
  // Not cudaMemcpy, which can return before an upload has landed. The stream
  // waits for no other, so the wait for it ends.
  void Transfer(void* to, const void* from, size_t bytes) {
    const DeviceGuard guard(gpu_);
    transfers_.Copy(to, from, bytes);
    const cudaError_t status = cudaStreamSynchronize(transfers_.handle());
    // If only the wait failed, the copy is still using the caller's memory.
    if (status != cudaSuccess) {
      Ignore(cudaStreamSynchronize(transfers_.handle()));
    }
    Check(status, gpu_, "copying");
  }

  int gpu_;
  GpuAllocator allocator_;
  PinnedAllocator pinned_;
  CudaStream transfers_;
};

std::string VersionText(int version) {
  return StrCat(version / 1000, ".", version % 1000 / 10);
}

std::string WhyNoGpu(cudaError_t status) {
  int driver = 0;
  Ignore(cudaDriverGetVersion(&driver));
  if (driver == 0 || status == cudaErrorStubLibrary) {
    return "no NVIDIA driver is installed";
  }
  if (status == cudaErrorInsufficientDriver) {
    return StrCat("the NVIDIA driver supports CUDA ", VersionText(driver),
                  ", and weft was built for ", VersionText(CUDART_VERSION));
  }
  if (status == cudaSuccess || status == cudaErrorNoDevice) {
    return "the NVIDIA driver shows no GPU";
  }
  return StrCat("the NVIDIA driver failed: ", cudaGetErrorString(status));
}

// Throws kUnavailable, starting with `prefix`, if there is none.
int CountGpus(std::string_view prefix) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  Ignore(status);
  if (status != cudaSuccess || count == 0) {
    Fail(ErrorCode::kUnavailable, prefix, WhyNoGpu(status));
  }
  return count;
}

cudaDeviceProp PropertiesOf(int gpu) {
  cudaDeviceProp properties = {};
  Check(cudaGetDeviceProperties(&properties, gpu), gpu, "describing the GPU");
  return properties;
}

}  // namespace

std::vector<std::string> DescribeGpus() {
  std::vector<std::string> descriptions;
  const int count = CountGpus("");
  for (int gpu = 0; gpu < count; ++gpu) {
    const cudaDeviceProp properties = PropertiesOf(gpu);
    descriptions.push_back(StrCat(properties.name, ", ",
                                  properties.totalGlobalMem >> 20, " MiB, sm_",
                                  properties.major, properties.minor));
  }
  return descriptions;
}

std::shared_ptr<Device> OpenDevice(int index,
                                   const std::shared_ptr<Allocator>& memory) {
  const std::string prefix = StrCat("cuda:", index, " is unavailable: ");
  const int count = CountGpus(prefix);
  if (index < 0 || index >= count) {
    Fail(ErrorCode::kUnavailable, prefix, "the last GPU is cuda:", count - 1);
  }

  // A GPU that is full, or is another process's alone, refuses a context.
  const cudaError_t status = cudaInitDevice(index, 0, 0);
  Ignore(status);
  if (status != cudaSuccess) {
    Fail(ErrorCode::kUnavailable, prefix, cudaGetErrorString(status));
  }
  return std::make_shared<CudaDevice>(index, memory);
}

std::string WhyNoNccl() {
  return NcclApi::Load() != nullptr ? "" : "NCCL is not installed here";
}

std::unique_ptr<Communicator> OpenNcclCommunicator(
    std::span<const std::shared_ptr<Device>> devices) {
  const NcclApi* nccl = NcclApi::Load();
  if (nccl == nullptr) return nullptr;
  return NewNcclCommunicator(*nccl, devices);
}

std::string WhyNoNccl(std::span<const std::shared_ptr<Device>> devices,
                      ProcessGroup& group, ProcessGroup::Seconds timeout) {
  // A process lists its cards' UUIDs, or nothing if it lacks NCCL.
  constexpr size_t kBytes = sizeof(cudaUUID_t);
  std::string own;
  if (NcclApi::Load() != nullptr) {
    for (const auto& device : devices) {
      own.append(PropertiesOf(device->place().index).uuid.bytes, kBytes);
    }
  }
  const std::vector<std::string> lists =
      group.Meet("comparing GPUs", own, timeout);

  std::map<std::string, int> users;
  for (int rank = 0; rank < group.size(); ++rank) {
    const std::string& list = lists[rank];
    if (list.empty()) return StrCat("NCCL is not installed for rank ", rank);
    for (size_t at = 0; at < list.size(); at += kBytes) {
      const auto [user, first] = users.emplace(list.substr(at, kBytes), rank);
      if (first) continue;
      return user->second == rank
                 ? StrCat("devices of rank ", rank, " share a GPU")
                 : StrCat("ranks ", user->second, " and ", rank,
                          " share a GPU");
    }
  }
  return "";
}

std::unique_ptr<Communicator> OpenNcclCommunicator(
    std::span<const std::shared_ptr<Device>> devices, ProcessGroup& group,
    ProcessGroup::Seconds timeout) {
  const NcclApi* nccl = NcclApi::Load();
  if (nccl == nullptr) Fail(ErrorCode::kUnavailable, WhyNoNccl());
  return NewNcclCommunicator(*nccl, devices, &group, timeout);
}

}  // namespace weft::cuda
