// Runs a schedule's host tasks on the pool's workers.
//
// A worker that finishes a task goes on with the most urgent successor that is
// at home with it, and keeps other ready tasks in hand, where they cost no
// synchronisation. Once that work is worth a wake, it puts each task in the
// inbox of its home's worker. A worker with an empty inbox takes from
// another's: at once if that worker is running a task, and else after a
// moment's patience.

#ifndef WEFT_DETAILS_SCHEDULER_HOST_TASKS_H_
#define WEFT_DETAILS_SCHEDULER_HOST_TASKS_H_

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "weft/details/scheduler/progress.h"
#include "weft/details/scheduler/schedule.h"
#include "weft/platform/wait.h"
#include "weft/platform/workers.h"

namespace weft::details {

class HostTasks final : public Workers::Job {
 public:
  HostTasks(const Schedule& schedule, Workers& workers, Progress& progress);

  // Starts on the schedule's host roots, as the caller.
  void RunRoots();

  // Takes a ready task from a thread that is not a worker.
  void Add(TaskId task);

  // Appends what each worker is running or is to run next.
  void ListUnfinished(std::vector<TaskId>& tasks);

  bool HasReadyTasks() const override;
  void RunReadyTasks(int worker) noexcept override;

 private:
  static constexpr TaskId kNoTask = UINT32_MAX;

  struct Hand;

  struct alignas(kCacheLine) Inbox {
    SpinLock lock;
    std::vector<TaskId> heap;  // The most urgent on top.
    std::atomic<bool> empty = true;

    // What its worker is running.
    alignas(kCacheLine) std::atomic<TaskId> running = kNoTask;
  };

  void RunFrom(TaskId task, Hand& hand, int worker);
  bool RunOne(TaskId task, int worker);
  void PickUp(TaskId task, Hand& hand, int worker);
  TaskId ChooseNext(Hand& hand, int worker);
  void Share(Hand& hand, int worker);

  int OwnerOf(TaskId task, int otherwise) const;
  void Push(TaskId task, int owner);
  TaskId Pop(int owner);
  TaskId Steal(int thief, bool also_from_idle);

  const Schedule& schedule_;
  Workers& workers_;
  Progress& progress_;
  std::vector<Inbox> inboxes_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_HOST_TASKS_H_
