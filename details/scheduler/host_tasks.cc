#include "weft/details/scheduler/host_tasks.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>

#include "weft/platform/tuning.h"

namespace weft::details {
namespace {

// Returns false if it stopped early because `interrupted` was raised.
bool RunInOrder(std::span<const TaskId> tasks,
                FunctionRef<void(TaskId, int)> run, int worker,
                std::atomic<TaskId>& running,
                const std::atomic<bool>& interrupted) {
  for (TaskId task : tasks) {
    running.store(task, std::memory_order_relaxed);
    run(task, worker);
    if (interrupted.load(std::memory_order_acquire)) return false;
  }
  return true;
}

}  // namespace

HostTasks::HostTasks(const Batches& batches, Workers& workers,
                     Progress& progress)
    : batches_(batches),
      schedule_(batches.schedule()),
      workers_(workers),
      progress_(progress),
      inboxes_(workers.size()) {
  for (Inbox& inbox : inboxes_) inbox.heap.reserve(schedule_.max_ready());
}

void HostTasks::Begin(std::span<double> milliseconds, bool hold_back) {
  milliseconds_ = milliseconds;
  held_back_until_ = hold_back ? Clock::now() + tuning::kHoldBack : kNever;
}

void HostTasks::RunRoots() {
  RunFrom(Distribute(schedule_.roots(), Workers::kCaller), Workers::kCaller);
}

void HostTasks::Add(TaskId batch) {
  const int owner = OwnerOf(batch, Workers::kCaller);
  progress_.Hold();
  Push(batch, owner);
  workers_.WakeForTask(owner);
}

void HostTasks::ListUnfinished(std::vector<TaskId>& tasks) {
  for (Inbox& inbox : inboxes_) {
    const std::lock_guard lock(inbox.lock);
    if (const TaskId running = inbox.running; running != kNoTask) {
      tasks.push_back(running);
    } else if (!inbox.heap.empty()) {
      tasks.push_back(batches_[inbox.heap.front()].front());
    }
  }
}

bool HostTasks::HasReadyTasks() const {
  return std::ranges::any_of(inboxes_,
                             [](const Inbox& inbox) { return !inbox.empty; });
}

void HostTasks::RunReadyTasks(int worker) noexcept {
  if (held_back_until_ != kNever && worker != Workers::kCaller) {
    SpinUntil([this] { return progress_.over(); },
              held_back_until_ - Clock::now());
  }
  bool waited = false;
  while (true) {
    TaskId batch = Pop(worker);
    if (batch != kNoTask) {
      waited = false;
    } else {
      batch = Steal(worker, waited);
    }

    if (batch != kNoTask) {
      RunFrom(batch, worker);
      progress_.Drop();
    } else if (HasReadyTasks()) {
      waited = !SpinUntil(
          [&] { return !inboxes_[worker].empty || !HasReadyTasks(); },
          tuning::kStealPatience);
    } else {
      return;
    }
  }
}

// Runs `batch` and what follows from it. After a failure, drops them instead.
void HostTasks::RunFrom(TaskId batch, int worker) {
  while (batch != kNoTask && RunBatch(batch, worker)) {
    batch = Distribute(schedule_.successors(batch), worker);
  }
  inboxes_[worker].running.store(kNoTask, std::memory_order_relaxed);
}

bool HostTasks::RunBatch(TaskId batch, int worker) {
  if (progress_.failed()) return false;
  const FunctionRef<void(TaskId, int)> run = progress_.step().run;
  const auto run_timed = [&](TaskId task, int /*worker*/) {
    const Clock::time_point start = Clock::now();
    run(task, worker);
    milliseconds_[task] =
        std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  };

  std::atomic<TaskId>& running = inboxes_[worker].running;
  try {
    if (RunInOrder(batches_[batch], milliseconds_.empty() ? run : run_timed,
                   worker, running, progress_.interrupted())) {
      return true;
    }
    const TaskId last = running;
    progress_.TimeOut({&last, 1});  // Unless a failure was the interruption.
  } catch (...) {
    progress_.FailIn(running);
  }
  return false;
}

// Releases the roots, or a finished batch's successors. Of those that are then
// ready, returns the most urgent that is at home here, and shares the rest.
TaskId HostTasks::Distribute(std::span<const TaskId> candidates, int worker) {
  TaskId next = kNoTask;
  std::array<TaskId, tuning::kSharedAtOnce> others;
  size_t count = 0;
  for (TaskId batch : candidates) {
    if (!progress_.Release(batch)) continue;
    if (schedule_.node(batch).stream != Task::kNone) {
      // StreamTasks::Begin() has seen to the roots.
      if (!schedule_.predecessors()[batch].empty()) {
        progress_.MarkReadyToIssue(batch);
      }
    } else if (next == kNoTask && OwnerOf(batch, worker) == worker) {
      next = batch;
    } else {
      others[count++] = batch;
      if (count == others.size()) {
        Share(others, worker);
        count = 0;
      }
    }
  }
  if (count > 0) Share(std::span(others).first(count), worker);
  return next;
}

void HostTasks::Share(std::span<const TaskId> batches, int worker) {
  progress_.Hold(std::ssize(batches));
  // Others find their own batches in place before they can see this worker's.
  for (const bool own : {false, true}) {
    for (TaskId batch : batches) {
      const int owner = OwnerOf(batch, worker);
      if ((owner == worker) == own) Push(batch, owner);
    }
  }
  for (TaskId batch : batches) workers_.WakeForTask(OwnerOf(batch, worker));
}

int HostTasks::OwnerOf(TaskId batch, int otherwise) const {
  const int home = schedule_.node(batch).home;
  if (home == Task::kNone) return otherwise;
  const auto workers = static_cast<int>(inboxes_.size());
  return home < workers ? home : home % workers;
}

void HostTasks::Push(TaskId batch, int owner) {
  Inbox& inbox = inboxes_[owner];
  const std::lock_guard lock(inbox.lock);
  inbox.heap.push_back(batch);
  std::ranges::push_heap(inbox.heap, schedule_.less_urgent());
  inbox.empty = false;
}

TaskId HostTasks::Pop(int owner) {
  Inbox& inbox = inboxes_[owner];
  if (inbox.empty) return kNoTask;
  const std::lock_guard lock(inbox.lock);
  if (inbox.heap.empty()) return kNoTask;
  std::ranges::pop_heap(inbox.heap, schedule_.less_urgent());
  const TaskId batch = inbox.heap.back();
  inbox.heap.pop_back();
  if (inbox.heap.empty()) inbox.empty = true;
  return batch;
}

TaskId HostTasks::Steal(int thief, bool also_from_idle) {
  const auto workers = static_cast<int>(inboxes_.size());
  for (int i = 1; i < workers; ++i) {
    const int owner = (thief + i) % workers;
    const Inbox& inbox = inboxes_[owner];
    if (inbox.empty || (inbox.running == kNoTask && !also_from_idle)) continue;
    if (const TaskId batch = Pop(owner); batch != kNoTask) return batch;
  }
  return kNoTask;
}

}  // namespace weft::details
