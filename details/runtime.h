// What all of an executor's plans run on: the open devices with their streams
// and working memory, the communicator, the pool and the scheduler. For one
// thread at a time.

#ifndef WEFT_DETAILS_RUNTIME_H_
#define WEFT_DETAILS_RUNTIME_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "weft/details/op_handle.h"
#include "weft/details/scheduler/scheduler.h"
#include "weft/details/topology.h"
#include "weft/platform/compressor.h"
#include "weft/platform/process_group.h"
#include "weft/platform/sim_faults.h"

namespace weft::details {

// Where feeds wait that were uploaded a step ahead; see Prefetch.
struct Landing {
  std::vector<Buffer> staging;  // By device.
  std::vector<Buffer> memory;   // By device.

  // Who filled it, and from what. Holding the tensors keeps others from getting
  // their addresses.
  const void* owner = nullptr;
  std::vector<Tensor> feeds = {};
};

// How a Runtime's devices reach each other.
struct Links {
  // If the topology spans processes. It must outlive the Runtime, and opening
  // takes rounds of it, each within `timeout`.
  ProcessGroup* group = nullptr;
  ProcessGroup::Seconds timeout = {};

  // Replaces the one that weft would choose.
  std::shared_ptr<Communicator> communicator = {};

  // For gradients between processes. It must outlive the Runtime.
  Compressor* compressor = nullptr;
};

// What a Runtime takes from the embedder, in place of its own.
struct Loans {
  ExternalPool threads = {};
  AllocatorFactory allocators = {};
};

class Runtime {
 public:
  Runtime(const Topology& topology, int threads, uint64_t seed,
          const SimFaults& faults = {}, bool tf32 = false,
          const Links& links = {}, const Loans& loans = {});

  // Null for those of other processes.
  const std::vector<std::shared_ptr<Device>>& devices() const {
    return devices_;
  }
  Scheduler& scheduler() { return scheduler_; }
  const Communicator& communicator() const { return *communicator_; }

  // Null if there is only this process.
  ProcessGroup* group() const { return group_; }

  // For handles on `device`, which may be kManyDevices.
  Binding BindingFor(int device);

  // Null for a CPU device.
  Stream* copy_stream(int device) const { return copy_streams_[device].get(); }

  // Numbered as by Topology.
  std::vector<Stream*> AllStreams() const;

  // Plans run one at a time, so they share each device's arena, scratch and
  // landing. These only grow, and lose their contents when they do.
  void ReserveArena(int device, size_t bytes);
  void ReserveScratch(int device, size_t bytes);
  void ReserveLanding(int device, size_t bytes);

  Landing& landing() { return landing_; }

  std::byte* arena(int device) const { return arenas_[device].data(); }

  // Changes when an arena or a stream's scratch moves.
  uint64_t memory_generation() const { return memory_generation_; }

  // Work on a stream has the stream's scratch, and other work its worker's.
  void* scratch(int device, int worker) const {
    if (device == kManyDevices) return nullptr;
    return (streams_[device] ? stream_scratch_[device]
                             : worker_scratch_[worker])
        .data();
  }

 private:
  // In the order of their dependence, which destruction reverses.
  ThreadPool pool_;
  ThreadPool no_workers_{1};  // For kernels that do not run in `pool_`.
  std::vector<std::shared_ptr<Device>> devices_;
  std::vector<Buffer> arenas_;          // By device.
  std::vector<Buffer> stream_scratch_;  // By device.
  std::vector<Buffer> worker_scratch_;
  Landing landing_;
  std::vector<std::unique_ptr<Stream>> streams_;  // By device; null on a CPU.
  std::vector<std::unique_ptr<Stream>> copy_streams_;  // Likewise.
  ProcessGroup* group_;
  std::shared_ptr<Communicator> communicator_;
  Scheduler scheduler_;

  bool tf32_;
  uint64_t memory_generation_ = 0;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_RUNTIME_H_
