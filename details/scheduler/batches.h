// A schedule's tasks, in the groups that workers take them in. A worker runs a
// batch from end to end with no synchronisation, so a task in one costs little
// more than a call.
//
// Batches are found by playing a step out in rounds, with a lane for each
// worker. The lane with the least work so far takes a task that waits for
// nothing in the round's other lanes, until some lane finds none. Lanes that
// are too short to repay a handover are merged, and long ones are cut up so
// that workers can even out their loads. Batches are ordered by their tasks'
// edges and nothing else: the rounds leave no barrier behind.

#ifndef WEFT_DETAILS_SCHEDULER_BATCHES_H_
#define WEFT_DETAILS_SCHEDULER_BATCHES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "weft/details/scheduler/schedule.h"
#include "weft/details/scheduler/task_lists.h"

namespace weft::details {

class Batches {
 public:
  // Starts out separated, and allocates nothing later. `tasks` must outlive it.
  Batches(const Schedule& tasks, int workers);

  // The batches, as a schedule's tasks.
  const Schedule& schedule() const { return schedule_; }

  // In an order in which they can run.
  std::span<const TaskId> operator[](TaskId batch) const {
    return members_[batch];
  }

  // Makes each task a batch, with the same id.
  void Separate();

  // Groups tasks by what each costs. Not for a schedule with streams.
  void Group(std::span<const float> nanoseconds);

 private:
  struct Lane {
    // Heaps of ready tasks, with the most urgent on top.
    std::vector<TaskId> unlocked;  // By this lane, in this round.
    std::vector<TaskId> at_home;  // From earlier rounds; any lane may take one.

    float nanoseconds = 0;
    bool starved = false;
  };

  struct Placement {
    uint32_t waits_for;  // Predecessors that no lane has taken.
    uint32_t round;
    int lane;
    TaskId batch;
  };

  void PlayRound();
  int LeastLoadedLane() const;
  std::vector<TaskId>* TasksFor(int lane);
  void Take(TaskId task, int lane);
  void Push(std::vector<TaskId>& heap, TaskId task) const;
  void SendHome(std::vector<TaskId>& tasks);

  void BatchRound();
  void AddToBatch(TaskId task, int home);
  void CloseBatch(int home);

  const Schedule& tasks_;
  Schedule schedule_;
  TaskLists members_;

  // The rest is Group()'s working memory.
  std::span<const float> nanoseconds_;
  std::vector<Placement> placements_;
  std::vector<Lane> lanes_;
  uint32_t round_ = 0;
  std::vector<TaskId> taken_;       // In this round.
  std::vector<TaskId> next_round_;  // Ready once this one is over.
  std::vector<TaskId> open_;        // The batch that is being filled.
  float open_nanoseconds_ = 0;
  std::vector<TaskId> after_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_BATCHES_H_
