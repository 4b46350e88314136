#include "weft/details/scheduler/batches.h"

#include <algorithm>

#include "weft/platform/tuning.h"

namespace weft::details {
namespace {

constexpr int kNoLane = -1;

}  // namespace

Batches::Batches(const Schedule& tasks, int workers)
    : tasks_(tasks), placements_(tasks.size()), lanes_(workers) {
  Separate();  // No grouping needs more room than this.
  for (Lane& lane : lanes_) {
    lane.unlocked.reserve(tasks.max_ready());
    lane.at_home.reserve(tasks.max_ready());
  }
  next_round_.reserve(tasks.max_ready());
  taken_.reserve(tasks.size());
  open_.reserve(tasks.size());
  after_.reserve(tasks.predecessors().items());
}

void Batches::Separate() {
  schedule_.Clear();
  members_.Clear();
  for (TaskId task = 0; task < tasks_.size(); ++task) {
    schedule_.Add(tasks_.node(task), tasks_.predecessors()[task]);
    members_.Append({&task, 1});
  }
  schedule_.Freeze();
}

void Batches::Group(std::span<const float> nanoseconds) {
  nanoseconds_ = nanoseconds;
  schedule_.Clear();
  members_.Clear();
  for (TaskId task = 0; task < tasks_.size(); ++task) {
    placements_[task].waits_for = tasks_.predecessors()[task].size();
  }
  next_round_.assign(tasks_.roots().begin(), tasks_.roots().end());
  for (PlayRound(); !taken_.empty(); PlayRound()) BatchRound();
  CloseBatch(Task::kNone);
  schedule_.Freeze();
}

void Batches::PlayRound() {
  ++round_;
  taken_.clear();
  SendHome(next_round_);
  for (Lane& lane : lanes_) {
    SendHome(lane.unlocked);
    lane.nanoseconds = 0;
    lane.starved = false;
  }

  bool any_starved = false;
  for (int lane = 0; lane != kNoLane; lane = LeastLoadedLane()) {
    if (any_starved && lanes_[lane].nanoseconds > tuning::kRoundNanoseconds) {
      return;
    }
    if (std::vector<TaskId>* heap = TasksFor(lane)) {
      std::ranges::pop_heap(*heap, tasks_.less_urgent());
      const TaskId task = heap->back();
      heap->pop_back();
      Take(task, lane);
    } else {
      any_starved = lanes_[lane].starved = true;
    }
  }
}

// Of those that have not starved.
int Batches::LeastLoadedLane() const {
  int least = kNoLane;
  for (int lane = 0; lane < std::ssize(lanes_); ++lane) {
    if (lanes_[lane].starved) continue;
    if (least == kNoLane ||
        lanes_[lane].nanoseconds < lanes_[least].nanoseconds) {
      least = lane;
    }
  }
  return least;
}

// What only this lane can take comes first: its inputs are in the cache, and
// the rest keeps the other lanes going.
std::vector<TaskId>* Batches::TasksFor(int lane) {
  if (!lanes_[lane].unlocked.empty()) return &lanes_[lane].unlocked;
  for (size_t i = 0; i < lanes_.size(); ++i) {
    std::vector<TaskId>& heap = lanes_[(lane + i) % lanes_.size()].at_home;
    if (!heap.empty()) return &heap;
  }
  return nullptr;
}

void Batches::Take(TaskId task, int lane) {
  placements_[task].round = round_;
  placements_[task].lane = lane;
  lanes_[lane].nanoseconds += nanoseconds_[task];
  taken_.push_back(task);

  const auto in_another_lane = [&](TaskId before) {
    const Placement& placement = placements_[before];
    return placement.round == round_ && placement.lane != lane;
  };
  for (TaskId successor : tasks_.successors(task)) {
    if (--placements_[successor].waits_for > 0) continue;
    if (std::ranges::any_of(tasks_.predecessors()[successor],
                            in_another_lane)) {
      next_round_.push_back(successor);
    } else {
      Push(lanes_[lane].unlocked, successor);
    }
  }
}

void Batches::Push(std::vector<TaskId>& heap, TaskId task) const {
  heap.push_back(task);
  std::ranges::push_heap(heap, tasks_.less_urgent());
}

void Batches::SendHome(std::vector<TaskId>& tasks) {
  for (TaskId task : tasks) {
    const int home = std::max(tasks_.node(task).home, 0);
    Push(lanes_[home % lanes_.size()].at_home, task);
  }
  tasks.clear();
}

// Uses as many workers as the round repays. If that is one, it goes on with the
// batch that the last such round left open.
void Batches::BatchRound() {
  float total = 0;
  float longest = 0;
  for (const Lane& lane : lanes_) {
    total += lane.nanoseconds;
    longest = std::max(longest, lane.nanoseconds);
  }
  const auto workers = static_cast<int>(
      std::min(1 + (total - longest) / tuning::kHandoverNanoseconds,
               static_cast<float>(lanes_.size())));
  if (workers == 1) {
    for (TaskId task : taken_) AddToBatch(task, Task::kNone);
    return;
  }
  CloseBatch(Task::kNone);
  for (int worker = 0; worker < workers; ++worker) {
    for (TaskId task : taken_) {
      if (placements_[task].lane % workers == worker) AddToBatch(task, worker);
    }
    CloseBatch(worker);
  }
}

void Batches::AddToBatch(TaskId task, int home) {
  if (open_nanoseconds_ + nanoseconds_[task] > tuning::kBatchNanoseconds) {
    CloseBatch(home);
  }
  open_.push_back(task);
  open_nanoseconds_ += nanoseconds_[task];
}

void Batches::CloseBatch(int home) {
  if (open_.empty()) return;
  // The plan's order, which is also that of the tasks' data in memory.
  std::ranges::sort(open_);
  const TaskId batch = members_.size();
  after_.clear();
  for (TaskId task : open_) {
    placements_[task].batch = batch;
    for (TaskId before : tasks_.predecessors()[task]) {
      const TaskId other = placements_[before].batch;
      if (other != batch) after_.push_back(other);
    }
  }
  std::ranges::sort(after_);
  after_.erase(std::unique(after_.begin(), after_.end()), after_.end());
  schedule_.Add({Task::kNone, home, open_nanoseconds_}, after_);
  members_.Append(open_);
  open_.clear();
  open_nanoseconds_ = 0;
}

}  // namespace weft::details
