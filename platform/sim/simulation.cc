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

// A kernel's name has its place already.
std::string Who(std::string_view name, Place place) {
  const std::string where = StrCat(" on ", place);
  return StrCat(name, name.ends_with(where) ? "" : where);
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
  CheckQueuedWork();
  Queue& queue = queues_[stream];
  dropped.swap(queue.pieces);
  queue.finished = queue.queued;
  queue.clock = {};
  queue.open = false;
  host_.Include(Moment{stream, queue.queued});
}

void Simulation::Launch(size_t stream, std::string_view name,
                        std::vector<Access> accesses,
                        std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  const Moment moment = Push(stream, {.name = name, .work = std::move(work)});
  unchecked_.push_back(
      {name, std::move(accesses), moment, queues_[stream].clock});
}

void Simulation::Record(size_t stream, Mark& mark) {
  const std::lock_guard lock(mutex_);
  mark.moment = Push(stream, {.milliseconds = mark.milliseconds});
  mark.clock = queues_[stream].clock;
  for (EarlyWait& wait : early_waits_) {
    if (wait.mark != &mark || wait.recorded) continue;
    wait.recorded = mark.clock;
    CheckForDeadlock(wait);
  }
}

void Simulation::Wait(size_t stream, const Mark& mark) {
  const std::lock_guard lock(mutex_);
  const Moment moment = Push(stream, {.after = mark.moment});
  queues_[stream].clock.Include(mark.clock);
  if (mark.moment.tick == 0) {
    if (!failure_ || !early_waits_.empty())
      early_waits_.push_back({&mark, moment});
    Report(StrCat(queues_[stream].place,
                  " waits for an event that was never recorded"));
  }
}

bool Simulation::Poll(const Mark& mark) {
  std::unique_lock lock(mutex_);
  const Clock::time_point end = Clock::now() + kPollTime;
  while (!IsFinished(mark.moment)) {
    if (running_ || Clock::now() > end) return false;
    CheckQueuedWork();
    RunNext(ChooseStream(), lock);
  }
  CheckQueuedWork();
  host_.Include(mark.clock);
  log_.Trim(host_);
  return true;
}

void Simulation::ThrowIfFailed() {
  const std::lock_guard lock(mutex_);
  CheckQueuedWork();
  if (!failure_) return;
  SkipAll();
  early_waits_.clear();
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Simulation::SkipQueuedWork() {
  const std::lock_guard lock(mutex_);
  SkipAll();
}

void Simulation::CountAllocation(Place place, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (allocations_tried_++ != faults_.allocation) return;
  Fail(ErrorCode::kOutOfMemory,
       WithSeed(StrCat("cannot allocate ", bytes, " bytes on ", place,
                       ": allocation ", *faults_.allocation,
                       " was set to fail")));
}

void Simulation::AddAllocation(const void* memory, size_t bytes, Place place) {
  const std::lock_guard lock(mutex_);
  allocations_[reinterpret_cast<uintptr_t>(memory)] = {bytes, place};
}

void Simulation::RemoveAllocation(const void* memory) {
  const std::lock_guard lock(mutex_);
  const auto allocation = FindAllocation(memory);
  if (allocation == allocations_.end()) return;
  CheckQueuedWork();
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
  CheckQueuedWork();
  const std::string fault = FindFault(access, host_);
  if (!fault.empty()) Fail(ErrorCode::kFailed, WithSeed(StrCat(name, fault)));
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
    bool skip = failure_ || tick <= queue.skip_through;
    if (!skip && work_run_++ == faults_.work) {
      Report(StrCat(Who(piece.name, queue.place), ": piece of work ",
                    *faults_.work, " was set to fail"));
      skip = true;
    }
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

// The order is one in which the work could run, and is the same however the
// threads that queued it took turns.
void Simulation::CheckQueuedWork() {
  std::ranges::sort(unchecked_, {}, [](const Unchecked& work) {
    return std::pair(work.clock.Total(), work.moment.stream);
  });
  for (const Unchecked& work : unchecked_) {
    for (const Access& access : work.accesses) {
      const std::string fault = FindFault(access, work.clock);
      if (!fault.empty()) {
        Report(Who(work.name, queues_[work.moment.stream].place) + fault);
      }
      log_.Add(access, work.moment, work.name);
    }
  }
  unchecked_.clear();
}

// Streams can wait for each other only if one of them waits for an event that
// is still to be recorded. That is a failure already; this tells of the cycle.
void Simulation::CheckForDeadlock(const EarlyWait& wait) {
  VectorClock before = *wait.recorded;
  for (size_t round = 0; round < early_waits_.size(); ++round) {
    for (const EarlyWait& other : early_waits_) {
      if (other.recorded && before.Covers(other.moment))
        before.Include(*other.recorded);
    }
  }
  if (!before.Covers(wait.moment)) return;
  failure_ = nullptr;
  Report(StrCat("deadlock: ", queues_[wait.moment.stream].place,
                " waits for an event that ",
                queues_[wait.mark->moment.stream].place,
                " cannot reach until that wait is over"));
}

std::string Simulation::WithSeed(std::string_view report) const {
  return StrCat(report, " (sim seed ", seed_, ')');
}

void Simulation::Report(std::string_view fault) {
  if (failure_) return;
  failure_ =
      std::make_exception_ptr(Error(ErrorCode::kFailed, WithSeed(fault)));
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
  return StrCat(' ', Verb(access.writes), " memory that ",
                Who(use->name, queues_[use->moment.stream].place), ' ',
                Verb(use->writes), ", and nothing orders the two");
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
