#include "weft/platform/backends.h"

#include <algorithm>

#include "weft/platform/copy_communicator.h"
#include "weft/platform/cpu/backend.h"
#include "weft/platform/cuda/backend.h"
#include "weft/platform/error.h"
#include "weft/platform/foreign_allocator.h"
#include "weft/platform/gpu_stream.h"
#include "weft/platform/limits.h"
#include "weft/platform/sim/backend.h"
#include "weft/platform/two_level_communicator.h"

namespace weft {
namespace {

size_t Count(std::span<const Place> places, Backend backend) {
  return std::ranges::count(places, backend, &Place::backend);
}

void CheckPlaces(std::span<const Place> places) {
  if (places.empty()) {
    Fail(ErrorCode::kInvalidArgument, "at least one device is needed");
  }
  if (places.size() > kMaxDevices) {
    Fail(ErrorCode::kInvalidArgument, places.size(),
         " devices are more than the limit of ", kMaxDevices);
  }
  for (Place place : places) {
    if (place.index < 0) {
      Fail(ErrorCode::kInvalidArgument, "there is no device ", place);
    }
  }
  // Neither's streams can wait for the other's events.
  if (Count(places, Backend::kSim) > 0 && Count(places, Backend::kCuda) > 0) {
    Fail(ErrorCode::kInvalidArgument,
         "sim and cuda devices cannot be used together");
  }
}

bool AreDistinct(std::span<const Place> places) {
  return std::ranges::all_of(places, [&](Place place) {
    return std::ranges::count(places, place) == 1;
  });
}

// CPU devices that work with GPUs keep their values in pinned memory, which a
// GPU's stream copies without blocking the thread that feeds it. Null if the
// places are no such mix.
std::shared_ptr<Allocator> PinnedMemoryFor(std::span<const Place> places) {
  const auto gpu = std::ranges::find(places, Backend::kCuda, &Place::backend);
  if (gpu == places.end() || Count(places, Backend::kCpu) == 0) return nullptr;
  const std::shared_ptr<Device> device = cuda::OpenDevice(gpu->index);
  return {device, &device->staging_allocator()};
}

}  // namespace

std::vector<Place> DefaultPlaces() {
  std::vector<Place> places;
  try {
    const auto gpus = std::ssize(cuda::DescribeGpus());
    for (int index = 0; index < gpus; ++index) {
      places.push_back({Backend::kCuda, index});
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnavailable) throw;
  }
  if (places.empty()) places.push_back({Backend::kCpu, 0});
  return places;
}

std::vector<PlaceInfo> DescribePlaces() {
  std::vector<PlaceInfo> infos = {{"cpu", true, cpu::Describe()}};
  try {
    int index = 0;
    for (const std::string& gpu : cuda::DescribeGpus()) {
      infos.push_back({ToString(Place{Backend::kCuda, index++}), true, gpu});
    }
  } catch (const Error& error) {
    infos.push_back({"cuda", false, error.what()});
  }
  infos.push_back({"sim", true,
                   "simulated asynchronous devices that check a plan's order"});
  return infos;
}

std::vector<std::shared_ptr<Device>> OpenDevices(
    std::span<const Place> places, uint64_t seed, const SimFaults& faults,
    const AllocatorFactory& allocators) {
  CheckPlaces(places);
  const std::shared_ptr<sim::Simulation> simulation =
      sim::NewSimulation(seed, faults);
  const std::shared_ptr<Allocator> pinned = PinnedMemoryFor(places);
  std::vector<std::shared_ptr<Device>> devices;
  devices.reserve(places.size());
  for (Place place : places) {
    switch (place.backend) {
      case Backend::kCpu: {
        const auto memory = ForeignAllocator(allocators, place);
        devices.push_back(
            cpu::OpenDevice(place.index, memory ? memory : pinned));
        break;
      }
      case Backend::kCuda:
        devices.push_back(
            cuda::OpenDevice(place.index, ForeignAllocator(allocators, place)));
        break;
      case Backend::kSim:
        devices.push_back(sim::OpenDevice(simulation, place.index));
        break;
    }
  }
  return devices;
}

std::unique_ptr<Stream> NewGpuStream(int gpu) {
  // Unlike sim's, a GPU's streams do not depend on their device.
  return cuda::OpenDevice(gpu)->NewStream();
}

CommunicatorChoice ChooseCommunicator(std::span<const Place> places) {
  if (Count(places, Backend::kCpu) == places.size()) {
    return {"host", "all devices are CPUs"};
  }
  if (places.size() == 1) return {"copy", "there is one device"};
  if (Count(places, Backend::kCuda) < places.size()) {
    return {"copy", "not all devices are GPUs"};
  }
  if (!AreDistinct(places)) return {"copy", "devices share a GPU"};
  if (const std::string why = cuda::WhyNoNccl(); !why.empty()) {
    return {"copy", StrCat(why, "; otherwise it would be nccl")};
  }
  return {"nccl", "each device has a GPU of its own"};
}

std::unique_ptr<Communicator> OpenCommunicator(
    std::span<const std::shared_ptr<Device>> devices, ThreadPool& pool) {
  std::vector<Place> places;
  places.reserve(devices.size());
  for (const auto& device : devices) places.push_back(device->place());
  CheckPlaces(places);

  const std::string name = ChooseCommunicator(places).name;
  if (name == "host") {
    return cpu::OpenCommunicator(static_cast<int>(places.size()), pool);
  }
  return name == "nccl" ? cuda::OpenNcclCommunicator(devices)
                        : OpenCopyCommunicator(devices);
}

CommunicatorChoice ChooseCommunicator(std::span<const Place> places,
                                      std::span<const int> processes,
                                      const Compression& compression) {
  if (processes.empty() || processes.front() == processes.back()) {
    return ChooseCommunicator(places);
  }
  if (Count(places, Backend::kCpu) == places.size()) {
    return {"host", "all devices are CPUs"};
  }
  if (Count(places, Backend::kCuda) < places.size()) {
    return {"staged", "not all devices are GPUs"};
  }
  if (compression.kind != Compression::Kind::kNone) {
    return {"staged", "gradients are compressed on the host"};
  }
  for (int process = 0; process <= processes.back(); ++process) {
    const auto own = std::ranges::equal_range(processes, process);
    if (!AreDistinct(
            places.subspan(own.begin() - processes.begin(), own.size()))) {
      return {"staged", "devices share a GPU"};
    }
  }
  if (const std::string why = cuda::WhyNoNccl(); !why.empty()) {
    return {"staged", StrCat(why, "; otherwise it would be nccl")};
  }
  return {"nccl", "unless processes share a GPU, when it is staged"};
}

std::unique_ptr<Communicator> OpenCommunicator(
    std::span<const std::shared_ptr<Device>> local_devices, ThreadPool& pool,
    ProcessGroup& group, std::span<const Place> places,
    std::span<const int> processes, ProcessGroup::Seconds timeout,
    Compressor* compressor) {
  if (group.size() == 1) return OpenCommunicator(local_devices, pool);
  // Whether NCCL loads may differ by host, so nothing local decides this.
  if (Count(places, Backend::kCuda) == places.size() && compressor == nullptr &&
      cuda::WhyNoNccl(local_devices, group, timeout).empty()) {
    return cuda::OpenNcclCommunicator(local_devices, group, timeout);
  }
  // Copies, as a GPU that another process shares could deadlock NCCL.
  const bool staged = std::ranges::any_of(
      local_devices, [](const auto& d) { return IsAsynchronous(d->place()); });
  return OpenTwoLevelCommunicator(local_devices,
                                  staged
                                      ? OpenCopyCommunicator(local_devices)
                                      : OpenCommunicator(local_devices, pool),
                                  group, processes, compressor);
}

}  // namespace weft
