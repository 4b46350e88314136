// The order that tasks must keep, frozen into the form that the Scheduler runs.
// What changes during a step is in Scheduler::RunState.

#ifndef WEFT_DETAILS_SCHEDULER_SCHEDULE_H_
#define WEFT_DETAILS_SCHEDULER_SCHEDULE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "weft/details/scheduler/task_lists.h"

namespace weft::details {

// A unit of work, as far as scheduling goes. Tasks are numbered in an order in
// which they can run.
struct Task {
  static constexpr int kNone = -1;

  // Smaller ids. May hold repeats, and edges that others imply.
  std::vector<TaskId> after = {};

  // The stream that it queues its work on; kNone if it works on the host. It
  // also comes after the earlier tasks on that stream.
  int stream = kNone;

  // Tasks with one home share data, and run best on one worker.
  int home = kNone;

  // An estimate, by which the critical path is found.
  double nanoseconds = 0;
};

class Schedule {
 public:
  static constexpr uint32_t kNoCounter = UINT32_MAX;

  struct Node {
    int stream;
    int home;
    float nanoseconds;

    // The longest way from the start of this task to the end of the step.
    float critical_path = 0;

    // Indexes counters(), unless the task has at most one predecessor.
    uint32_t counter = kNoCounter;
  };

  Schedule() = default;
  explicit Schedule(std::span<const Task> tasks);

  // To make another in the same memory: clear it, add each task with its
  // predecessors (in rising order, without repeats), and freeze it.
  void Clear();
  void Add(const Node& node, std::span<const TaskId> predecessors);
  void Freeze();

  TaskId size() const { return static_cast<TaskId>(nodes_.size()); }
  const Node& node(TaskId task) const { return nodes_[task]; }

  // What `task` waits for, once implied edges are gone, in rising order.
  std::vector<TaskId> Predecessors(TaskId task) const;
  const TaskLists& predecessors() const { return predecessors_; }

  // Both with the most urgent first.
  std::span<const TaskId> roots() const { return roots_; }
  std::span<const TaskId> successors(TaskId task) const {
    return successors_[task];
  }

  bool MoreUrgent(TaskId a, TaskId b) const {
    const float path_a = nodes_[a].critical_path;
    const float path_b = nodes_[b].critical_path;
    return path_a != path_b ? path_a > path_b : a < b;
  }

  // The order for a heap.
  auto less_urgent() const {
    return [this](TaskId a, TaskId b) { return MoreUrgent(b, a); };
  }

  // What each counter starts a step at.
  std::span<const uint32_t> counters() const { return counters_; }

  // No more tasks than this are ever ready at once.
  size_t max_ready() const { return max_ready_; }

  // One more than the highest Task::stream.
  int streams() const { return streams_; }

 private:
  void OrderByUrgency();
  void AssignCounters();

  std::vector<Node> nodes_;
  TaskLists predecessors_;
  TaskLists successors_;
  std::vector<TaskId> roots_;
  std::vector<uint32_t> counters_;
  size_t max_ready_ = 0;
  int streams_ = 0;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_SCHEDULE_H_
