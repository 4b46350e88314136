// Opens devices, and a communicator between them, on whichever back ends this
// build and machine have. Thread-safe.

#ifndef WEFT_PLATFORM_BACKENDS_H_
#define WEFT_PLATFORM_BACKENDS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/platform/communicator.h"
#include "weft/platform/compression.h"
#include "weft/platform/device.h"
#include "weft/platform/place.h"
#include "weft/platform/process_group.h"
#include "weft/platform/sim_faults.h"
#include "weft/platform/thread_pool.h"

namespace weft {

class Compressor;

// Every GPU, or else cpu:0.
std::vector<Place> DefaultPlaces();

// One line of what `weft devices` shows.
struct PlaceInfo {
  std::string name;  // "cuda:0", or "cpu" where any index will do.
  bool available;
  std::string description;  // The hardware, or why it is unavailable.
};
std::vector<PlaceInfo> DescribePlaces();

// One logical device for each place. `seed` picks the schedule on sim, which
// keeps track of its own memory and so ignores `allocators`. Throws
// kUnavailable, saying what is missing.
std::vector<std::shared_ptr<Device>> OpenDevices(
    std::span<const Place> places, uint64_t seed, const SimFaults& faults = {},
    const AllocatorFactory& allocators = {});

// Host memory between CPU devices, NCCL between distinct GPUs, and device
// copies otherwise. It opens no device, but may load NCCL to see that it can.
struct CommunicatorChoice {
  std::string name;  // As Communicator::name().
  std::string reason;
};
CommunicatorChoice ChooseCommunicator(std::span<const Place> places);

// The one that is chosen for them. The devices and the pool must outlive it.
std::unique_ptr<Communicator> OpenCommunicator(
    std::span<const std::shared_ptr<Device>> devices, ThreadPool& pool);

// The same between processes. `places` has every process's devices, and
// `processes` the rank of each one's process. Gradients are compressed on the
// host, so that rules out NCCL.
//
// Only opening can tell whether processes share a GPU, and it then takes the
// staged communicator after all. It may take rounds of `group`, which must
// outlive the result, as must `compressor`.
CommunicatorChoice ChooseCommunicator(std::span<const Place> places,
                                      std::span<const int> processes,
                                      const Compression& compression = {});
std::unique_ptr<Communicator> OpenCommunicator(
    std::span<const std::shared_ptr<Device>> local_devices, ThreadPool& pool,
    ProcessGroup& group, std::span<const Place> places,
    std::span<const int> processes, ProcessGroup::Seconds timeout,
    Compressor* compressor = nullptr);

}  // namespace weft

#endif  // WEFT_PLATFORM_BACKENDS_H_
