#include "weft/platform/sim/simulation.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "weft/platform/error.h"

namespace weft::sim {
namespace {

using Clock = std::chrono::steady_clock;

// A poll returns after this long, so that its caller can keep a deadline. The
// next one carries on in the same order.
constexpr std::chrono::milliseconds kPollTime{10};

// A stream runs 2^k pieces at a go, for a random k below this. Streams then
// both interleave finely and get far ahead of each other.
constexpr uint64_t kBurstSizes = 7;

// Returns what `work` threw, if anything.
std::exception_ptr Attempt(std::string_view name,
                           const std::function<void()>& work) {
  try {
    try {
      work();
    } catch (...) {
      RethrowWithContext(name);
    }
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

std::string_view Verb(bool writes) { return writes ? "writes" : "reads"; }

}  // namespace

size_t Simulation::OpenStream(Place place) {
  const std::lock_guard lock(mutex_);
  const size_t stream =
      std::ranges::find(queues_, false, &Queue::open) - queues_.begin();
  if (stream == queues_.size()) queues_.emplace_back();
  queues_[stream].place = place;
  queues_[stream].open = true;
  return stream;
}

void Simulation::CloseStream(size_t stream) {
  std::deque<Piece> dropped;  // Destroyed unlocked, as work may own memory.
  const std::lock_guard lock(mutex_);
  Queue& queue = queues_[stream];
  dropped.swap(queue.pieces);
  queue.finished = queue.queued;
  queue.clock = {};
  queue.open = false;
  host_.Include(Moment{stream, queue.queued});
}

void Simulation::Launch(size_t stream, std::string_view name,
                        std::span<const Access> accesses,
                        std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  const Moment moment = Push(stream, {.name = name, .work = std::move(work)});
  const Queue& queue = queues_[stream];
  for (const Access& access : accesses) {
    const std::string fault = FindFault(access, queue.clock);
    if (!fault.empty()) Report(StrCat(name, " on ", queue.place, fault));
    log_.Add(access, moment, name);
  }
}

void Simulation::Record(size_t stream, Mark& mark) {
  const std::lock_guard lock(mutex_);
  mark.moment = Push(stream, {.milliseconds = mark.milliseconds});
  mark.clock = queues_[stream].clock;
}

void Simulation::Wait(size_t stream, const Mark& mark) {
  const std::lock_guard lock(mutex_);
  if (mark.moment.tick == 0) {
    Report(StrCat(queues_[stream].place,
                  " waits for an event that was never recorded"));
  }
  Push(stream, {.after = mark.moment});
  queues_[stream].clock.Include(mark.clock);
}

bool Simulation::Poll(const Mark& mark) {
  std::unique_lock lock(mutex_);
  const Clock::time_point end = Clock::now() + kPollTime;
  while (!IsFinished(mark.moment)) {
    if (running_ || Clock::now() > end) return false;
    RunNext(ChooseStream(), lock);
  }
  host_.Include(mark.clock);
  log_.Trim(host_);
  return true;
}

void Simulation::ThrowIfFailed() {
  const std::lock_guard lock(mutex_);
  if (!failure_) return;
  SkipAll();
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Simulation::SkipQueuedWork() {
  const std::lock_guard lock(mutex_);
  SkipAll();
}

void Simulation::AddAllocation(const void* memory, size_t bytes, Place place) {
  const std::lock_guard lock(mutex_);
  allocations_[reinterpret_cast<uintptr_t>(memory)] = {bytes, place};
}

void Simulation::RemoveAllocation(const void* memory) {
  const std::lock_guard lock(mutex_);
  const auto allocation = FindAllocation(memory);
  if (allocation == allocations_.end()) return;
  const std::string fault =
      FindFault({memory, allocation->second.bytes, true}, host_);
  if (!fault.empty()) Report(StrCat("Free", fault));
  allocations_.erase(allocation);
}

bool Simulation::IsOn(Place place, const void* memory) {
  const std::lock_guard lock(mutex_);
  const auto allocation = FindAllocation(memory);
  return allocation != allocations_.end() && allocation->second.place == place;
}

void Simulation::CheckHostAccess(std::string_view name, const Access& access) {
  const std::lock_guard lock(mutex_);
  const std::string fault = FindFault(access, host_);
  if (!fault.empty()) Fail(ErrorCode::kFailed, name, fault);
}

Moment Simulation::Push(size_t stream, Piece piece) {
  Queue& queue = queues_[stream];
  queue.pieces.push_back(std::move(piece));
  const Moment moment{stream, ++queue.queued};
  queue.clock.Include(host_);
  queue.clock.Include(moment);
  return moment;
}

bool Simulation::IsFinished(Moment moment) const {
  return moment.tick == 0 || queues_[moment.stream].finished >= moment.tick;
}

bool Simulation::CanRun(size_t stream) const {
  const std::deque<Piece>& pieces = queues_[stream].pieces;
  return !pieces.empty() && IsFinished(pieces.front().after);
}

// Some stream can always run: a wait is for work that was queued before it.
size_t Simulation::ChooseStream() {
  if (burst_left_ == 0 || !CanRun(current_)) {
    uint64_t candidates = 0;
    for (size_t stream = 0; stream < queues_.size(); ++stream) {
      if (CanRun(stream) && random_() % ++candidates == 0) current_ = stream;
    }
    burst_left_ = uint64_t{1} << (random_() % kBurstSizes);
  }
  --burst_left_;
  return current_;
}

void Simulation::RunNext(size_t stream, std::unique_lock<std::mutex>& lock) {
  Queue& queue = queues_[stream];
  const uint64_t tick = queue.finished + 1;
  Piece piece = std::move(queue.pieces.front());
  queue.pieces.pop_front();
  if (piece.milliseconds) *piece.milliseconds = queue.milliseconds;
  if (piece.work) {
    const bool skip = failure_ || tick <= queue.skip_through;
    running_ = true;
    lock.unlock();
    const Clock::time_point start = Clock::now();
    const std::exception_ptr thrown =
        skip ? nullptr : Attempt(piece.name, piece.work);
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    piece.work = nullptr;
    lock.lock();
    running_ = false;
    queue.milliseconds += time.count();
    if (!failure_) failure_ = thrown;
  }
  queue.finished = std::max(queue.finished, tick);
}

void Simulation::SkipAll() {
  for (Queue& queue : queues_) queue.skip_through = queue.queued;
}

void Simulation::Report(const std::string& fault) {
  if (failure_) return;
  failure_ = std::make_exception_ptr(Error(ErrorCode::kFailed, fault));
}

// Returns the rest of a sentence about whoever makes the access, or nothing.
std::string Simulation::FindFault(const Access& access,
                                  const VectorClock& clock) const {
  const auto allocation = FindAllocation(access.memory);
  if (allocation != allocations_.end() &&
      reinterpret_cast<uintptr_t>(access.memory) + access.bytes >
          allocation->first + allocation->second.bytes) {
    return StrCat(' ', Verb(access.writes), " past the end of an allocation");
  }
  const std::optional<AccessLog::Use> use = log_.FindConflict(access, clock);
  if (!use) return "";
  return StrCat(' ', Verb(access.writes), " memory that ", use->name, " on ",
                queues_[use->moment.stream].place, ' ', Verb(use->writes),
                ", and nothing orders the two");
}

Simulation::Allocations::const_iterator Simulation::FindAllocation(
    const void* memory) const {
  const auto address = reinterpret_cast<uintptr_t>(memory);
  auto allocation = allocations_.upper_bound(address);
  if (allocation == allocations_.begin()) return allocations_.end();
  --allocation;
  return address - allocation->first < allocation->second.bytes
             ? allocation
             : allocations_.end();
}

}  // namespace weft::sim
