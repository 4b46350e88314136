#include "weft/details/scheduler/host_tasks.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>

#include "weft/platform/tuning.h"

namespace weft::details {
namespace {

auto LessUrgent(const Schedule& schedule) {
  return [&schedule](TaskId a, TaskId b) { return schedule.MoreUrgent(b, a); };
}

}  // namespace

// Ready tasks that only one worker knows of, oldest first.
struct HostTasks::Hand {
  std::array<TaskId, tuning::kMaxHeldTasks> slots;
  size_t size = 0;

  // How many of the last were made ready by the task that has just finished.
  size_t fresh = 0;

  // All that was picked up since the hand was last empty. Counting tasks that
  // have run meanwhile lets a long chain of cheap ones add up to a wake.
  float nanoseconds = 0;

  std::span<TaskId> tasks() { return {slots.data(), size}; }

  TaskId Take(size_t index) {
    const TaskId task = slots[index];
    std::shift_left(slots.begin() + index, slots.begin() + size, 1);
    --size;
    return task;
  }
};

HostTasks::HostTasks(const Schedule& schedule, Workers& workers,
                     Progress& progress)
    : schedule_(schedule),
      workers_(workers),
      progress_(progress),
      inboxes_(workers.size()) {
  for (Inbox& inbox : inboxes_) inbox.heap.reserve(schedule.max_ready());
}

void HostTasks::RunRoots() {
  Hand hand;
  for (TaskId root : schedule_.roots()) {
    if (schedule_.node(root).stream == Task::kNone) {
      PickUp(root, hand, Workers::kCaller);
    }
  }
  RunFrom(ChooseNext(hand, Workers::kCaller), hand, Workers::kCaller);
}

void HostTasks::Add(TaskId task) {
  const int owner = OwnerOf(task, Workers::kCaller);
  progress_.Hold();
  Push(task, owner);
  workers_.WakeForTask(owner);
}

void HostTasks::ListUnfinished(std::vector<TaskId>& tasks) {
  for (Inbox& inbox : inboxes_) {
    const std::lock_guard lock(inbox.lock);
    if (const TaskId running = inbox.running; running != kNoTask) {
      tasks.push_back(running);
    } else if (!inbox.heap.empty()) {
      tasks.push_back(inbox.heap.front());
    }
  }
}

bool HostTasks::HasReadyTasks() const {
  return std::ranges::any_of(inboxes_,
                             [](const Inbox& inbox) { return !inbox.empty; });
}

void HostTasks::RunReadyTasks(int worker) noexcept {
  bool waited = false;
  while (true) {
    TaskId task = Pop(worker);
    if (task != kNoTask) {
      waited = false;
    } else {
      task = Steal(worker, waited);
    }

    if (task != kNoTask) {
      Hand hand;
      RunFrom(task, hand, worker);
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

// Runs `task` and what follows from it. After a failure, drops them instead.
void HostTasks::RunFrom(TaskId task, Hand& hand, int worker) {
  while (task != kNoTask && RunOne(task, worker)) {
    for (TaskId successor : schedule_.successors(task)) {
      if (!progress_.Release(successor)) continue;
      if (schedule_.node(successor).stream == Task::kNone) {
        PickUp(successor, hand, worker);
      } else {
        progress_.MarkReadyToIssue(successor);
      }
    }
    task = ChooseNext(hand, worker);
  }
  inboxes_[worker].running.store(kNoTask, std::memory_order_relaxed);
}

bool HostTasks::RunOne(TaskId task, int worker) {
  if (progress_.failed()) return false;
  inboxes_[worker].running.store(task, std::memory_order_relaxed);

  const std::span<double> times = progress_.step().milliseconds;
  const auto start = times.empty() ? Clock::time_point() : Clock::now();
  try {
    progress_.step().run(task, worker);
  } catch (...) {
    progress_.FailIn(task);
    return false;
  }
  if (!times.empty()) {
    times[task] =
        std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }

  if (progress_.deadline() != kNever && CoarseNow() > progress_.deadline()) {
    progress_.TimeOut({&task, 1});
    return false;
  }
  return true;
}

void HostTasks::PickUp(TaskId task, Hand& hand, int worker) {
  if (hand.size == hand.slots.size()) Share(hand, worker);
  hand.slots[hand.size++] = task;
  ++hand.fresh;
  hand.nanoseconds += schedule_.node(task).nanoseconds;
}

// Takes the task to run next out of the hand, and shares the rest if it pays.
TaskId HostTasks::ChooseNext(Hand& hand, int worker) {
  const bool worth_a_wake = hand.nanoseconds > tuning::kWakeNanoseconds;

  // A fresh task's input is in the cache, and the first is the most urgent.
  TaskId next = kNoTask;
  size_t index = hand.size - hand.fresh;
  for (size_t left = hand.size; left > 0 && next == kNoTask; --left, ++index) {
    if (index == hand.size) index = 0;
    if (OwnerOf(hand.slots[index], worker) == worker) next = hand.Take(index);
  }

  if (worth_a_wake || (next == kNoTask && !inboxes_[worker].empty)) {
    Share(hand, worker);
  } else if (next == kNoTask && hand.size > 0) {
    next = hand.Take(0);
  }
  hand.fresh = 0;
  if (hand.size == 0) hand.nanoseconds = 0;
  return next;
}

void HostTasks::Share(Hand& hand, int worker) {
  if (hand.size == 0) return;
  progress_.Hold(static_cast<int64_t>(hand.size));
  // Others find their own tasks in place before they can see this worker's.
  for (const bool own : {false, true}) {
    for (TaskId task : hand.tasks()) {
      const int owner = OwnerOf(task, worker);
      if ((owner == worker) == own) Push(task, owner);
    }
  }
  for (TaskId task : hand.tasks()) workers_.WakeForTask(OwnerOf(task, worker));
  hand.size = 0;
  hand.fresh = 0;
}

int HostTasks::OwnerOf(TaskId task, int otherwise) const {
  const int home = schedule_.node(task).home;
  if (home == Task::kNone) return otherwise;
  const auto workers = static_cast<int>(inboxes_.size());
  return home < workers ? home : home % workers;
}

void HostTasks::Push(TaskId task, int owner) {
  Inbox& inbox = inboxes_[owner];
  const std::lock_guard lock(inbox.lock);
  inbox.heap.push_back(task);
  std::ranges::push_heap(inbox.heap, LessUrgent(schedule_));
  inbox.empty = false;
}

TaskId HostTasks::Pop(int owner) {
  Inbox& inbox = inboxes_[owner];
  if (inbox.empty) return kNoTask;
  const std::lock_guard lock(inbox.lock);
  if (inbox.heap.empty()) return kNoTask;
  std::ranges::pop_heap(inbox.heap, LessUrgent(schedule_));
  const TaskId task = inbox.heap.back();
  inbox.heap.pop_back();
  if (inbox.heap.empty()) inbox.empty = true;
  return task;
}

TaskId HostTasks::Steal(int thief, bool also_from_idle) {
  const auto workers = static_cast<int>(inboxes_.size());
  for (int i = 1; i < workers; ++i) {
    const int owner = (thief + i) % workers;
    const Inbox& inbox = inboxes_[owner];
    if (inbox.empty || (inbox.running == kNoTask && !also_from_idle)) continue;
    if (const TaskId task = Pop(owner); task != kNoTask) return task;
  }
  return kNoTask;
}

}  // namespace weft::details
