// The state that sim devices share: each stream's queue, and a vector clock for
// each stream and for the host. Thread-safe.
//
// Queuing carries the host's clock to the stream, a wait carries the event's,
// and seeing an event done carries its clock to the host. All of that is known
// when work is queued, so races are found before it runs, and the order in
// which it then runs has no part in it.
//
// Threads queue on different streams at once. Nothing here depends on which of
// them was first, so the seed alone decides what runs when and what is
// reported.

#ifndef WEFT_PLATFORM_SIM_SIMULATION_H_
#define WEFT_PLATFORM_SIM_SIMULATION_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "weft/platform/place.h"
#include "weft/platform/sim/access_log.h"
#include "weft/platform/sim/vector_clock.h"
#include "weft/platform/sim_faults.h"
#include "weft/platform/stream.h"

namespace weft::sim {

// What an event holds.
struct Mark {
  Moment moment;
  VectorClock clock;

  // If timed: how long its stream had worked, in all, on reaching it.
  std::shared_ptr<double> milliseconds;
};

class Simulation {
 public:
  Simulation(uint64_t seed, const SimFaults& faults)
      : seed_(seed), faults_(faults), random_(seed) {}

  // Work that is still queued on a closed stream never runs.
  size_t OpenStream(Place place);
  void CloseStream(size_t stream);

  void Launch(size_t stream, std::string_view name,
              std::vector<Access> accesses, std::function<void()> work);
  void Record(size_t stream, Mark& mark);
  void Wait(size_t stream, const Mark& mark);

  // Runs queued work, for a limited time, until `mark` is reached. Returns
  // whether it has been.
  bool Poll(const Mark& mark);

  void ThrowIfFailed();
  void SkipQueuedWork();

  // Throws if this is the one that is to fail.
  void CountAllocation(Place place, size_t bytes);
  void AddAllocation(const void* memory, size_t bytes, Place place);
  void RemoveAllocation(const void* memory);
  bool IsOn(Place place, const void* memory);

  // Throws if the host may not touch these bytes now.
  void CheckHostAccess(std::string_view name, const Access& access);

 private:
  struct Piece {
    std::string_view name;
    std::function<void()> work;
    Moment after;
    std::shared_ptr<double> milliseconds;
  };

  struct Queue {
    Place place;
    bool open = false;
    std::deque<Piece> pieces;
    uint64_t queued = 0;
    uint64_t finished = 0;
    uint64_t skip_through = 0;
    VectorClock clock;
    double milliseconds = 0;
  };

  // Queued work whose accesses are not yet in the log.
  struct Unchecked {
    std::string_view name;
    std::vector<Access> accesses;
    Moment moment;
    VectorClock clock;
  };

  // A wait for an event that had not been recorded, and that event's clock if
  // it has been since.
  struct EarlyWait {
    const Mark* mark;
    Moment moment;
    std::optional<VectorClock> recorded = {};
  };

  struct Allocation {
    size_t bytes;
    Place place;
  };
  using Allocations = std::map<uintptr_t, Allocation>;

  // These need `mutex_`.
  Moment Push(size_t stream, Piece piece);
  bool IsFinished(Moment moment) const;
  bool CanRun(size_t stream) const;
  size_t ChooseStream();
  void RunNext(size_t stream, std::unique_lock<std::mutex>& lock);
  void SkipAll();
  void CheckQueuedWork();
  void CheckForDeadlock(const EarlyWait& wait);
  std::string WithSeed(std::string_view report) const;
  void Report(std::string_view fault);
  std::string FindFault(const Access& access, const VectorClock& clock) const;
  Allocations::const_iterator FindAllocation(const void* memory) const;

  const uint64_t seed_;
  const SimFaults faults_;

  std::mutex mutex_;
  std::deque<Queue> queues_;  // A closed one is reused.
  VectorClock host_;
  AccessLog log_;
  Allocations allocations_;
  std::vector<Unchecked> unchecked_;
  std::exception_ptr failure_;
  std::vector<EarlyWait> early_waits_;  // Those that `failure_` is about.
  int64_t allocations_tried_ = 0;
  int64_t work_run_ = 0;

  std::mt19937_64 random_;
  size_t current_ = 0;
  uint64_t burst_left_ = 0;
  bool running_ = false;
};

}  // namespace weft::sim

#endif  // WEFT_PLATFORM_SIM_SIMULATION_H_
