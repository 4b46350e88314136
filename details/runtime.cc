#include "weft/details/runtime.h"

#include <algorithm>

#include "weft/details/processes/guarded_communicator.h"
#include "weft/platform/backends.h"

namespace weft::details {
namespace {

using Devices = std::vector<std::shared_ptr<Device>>;

Devices OpenLocalDevices(const Topology& topology, uint64_t seed,
                         const SimFaults& faults,
                         const AllocatorFactory& allocators) {
  Devices devices =
      OpenDevices(topology.LocalPlaces(), seed, faults, allocators);
  for (int device = 0; device < topology.size(); ++device) {
    if (!topology.IsLocal(device)) devices.emplace(devices.begin() + device);
  }
  return devices;
}

std::shared_ptr<Communicator> AdoptCommunicator(const Topology& topology,
                                                const Links& links) {
  const bool queues =
      std::ranges::any_of(topology.LocalPlaces(), IsAsynchronous);
  if (queues != (links.communicator->stream() != nullptr)) {
    Fail(ErrorCode::kInvalidArgument, "the communicator ",
         Quoted(links.communicator->name()),
         queues ? " needs a stream, since a device has streams"
                : " must have no stream, since all devices are CPUs");
  }
  if (links.group == nullptr) return links.communicator;
  return GuardCommunicator(links.communicator, *links.group);
}

std::shared_ptr<Communicator> Connect(const Topology& topology, Devices devices,
                                      ThreadPool& pool, const Links& links) {
  if (links.communicator) return AdoptCommunicator(topology, links);
  if (links.group == nullptr) return OpenCommunicator(devices, pool);
  std::erase(devices, nullptr);
  return OpenCommunicator(devices, pool, *links.group, topology.places,
                          topology.processes, links.timeout, links.compressor);
}

std::vector<std::unique_ptr<Stream>> NewStreams(const Devices& devices) {
  std::vector<std::unique_ptr<Stream>> streams;
  streams.reserve(devices.size());
  for (const auto& device : devices) {
    streams.push_back(device ? device->NewStream() : nullptr);
  }
  return streams;
}

void Grow(Buffer& buffer, Allocator& allocator, size_t bytes) {
  if (buffer.size() >= bytes) return;
  buffer = {};  // There may not be room for both.
  buffer = Buffer(allocator, bytes);
}

}  // namespace

Runtime::Runtime(const Topology& topology, int threads, uint64_t seed,
                 const SimFaults& faults, bool tf32, const Links& links,
                 const Loans& loans)
    : pool_(threads, loans.threads),
      devices_(OpenLocalDevices(topology, seed, faults, loans.allocators)),
      arenas_(devices_.size()),
      stream_scratch_(devices_.size()),
      worker_scratch_(pool_.size()),
      landing_{std::vector<Buffer>(devices_.size()),
               std::vector<Buffer>(devices_.size())},
      streams_(NewStreams(devices_)),
      copy_streams_(NewStreams(devices_)),
      group_(links.group),
      communicator_(Connect(topology, devices_, pool_, links)),
      scheduler_(pool_, AllStreams()),
      tf32_(tf32) {}

Binding Runtime::BindingFor(int device) {
  Binding binding{nullptr,      nullptr, communicator_.get(),
                  &no_workers_, 1,       tf32_};
  if (device == kManyDevices) {
    binding.stream = communicator_->stream();
    return binding;
  }
  binding.device = devices_[device].get();
  binding.stream = streams_[device].get();
  if (binding.stream == nullptr) {
    // The CPU devices work side by side, each on its share of the threads.
    const auto cpus =
        static_cast<int>(std::ranges::count_if(devices_, [](const auto& open) {
          return open && !IsAsynchronous(open->place());
        }));
    binding.pool = &pool_;
    binding.threads = (pool_.size() + cpus - 1) / cpus;
  }
  return binding;
}

void Runtime::ReserveArena(int device, size_t bytes) {
  if (arenas_[device].size() >= bytes) return;
  ++memory_generation_;
  Grow(arenas_[device], devices_[device]->allocator(), bytes);
}

void Runtime::ReserveScratch(int device, size_t bytes) {
  if (streams_[device]) {
    if (stream_scratch_[device].size() < bytes) ++memory_generation_;
    Grow(stream_scratch_[device], devices_[device]->allocator(), bytes);
  } else {
    for (Buffer& buffer : worker_scratch_) {
      Grow(buffer, devices_[device]->allocator(), bytes);
    }
  }
}

void Runtime::ReserveLanding(int device, size_t bytes) {
  Grow(landing_.staging[device], devices_[device]->staging_allocator(), bytes);
  Grow(landing_.memory[device], devices_[device]->allocator(), bytes);
}

std::vector<Stream*> Runtime::AllStreams() const {
  std::vector<Stream*> all;
  for (const auto& stream : streams_) {
    if (stream) all.push_back(stream.get());
  }
  if (communicator_->stream()) all.push_back(communicator_->stream());
  for (const auto& stream : copy_streams_) {
    if (stream) all.push_back(stream.get());
  }
  return all;
}

}  // namespace weft::details
