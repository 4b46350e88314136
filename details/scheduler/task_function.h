// What a step does for each task. Like a FunctionRef it is borrowed, but the
// loop over a batch is compiled together with the callable, so that it takes
// one indirect call per batch and not one per task.

#ifndef WEFT_DETAILS_SCHEDULER_TASK_FUNCTION_H_
#define WEFT_DETAILS_SCHEDULER_TASK_FUNCTION_H_

#include <atomic>
#include <span>
#include <type_traits>

#include "weft/details/scheduler/task_lists.h"

namespace weft::details {

class TaskFunction {
 public:
  // How others follow a worker through a batch, and stop it.
  struct Watch {
    std::atomic<TaskId>& running;
    const std::atomic<bool>& interrupted;
  };

  template <typename F>
    requires std::is_invocable_v<const F&, TaskId, int>
  TaskFunction(const F& callable)  // NOLINT(google-explicit-constructor)
      : callable_(&callable), run_all_(RunAllWith<F>) {}

  // Returns false if, after any task, it finds itself interrupted.
  bool RunAll(std::span<const TaskId> tasks, int worker, Watch watch) const {
    return run_all_(callable_, tasks, worker, watch);
  }

  void RunOne(TaskId task, int worker) const {
    std::atomic<TaskId> unwatched;
    RunAll({&task, 1}, worker, {unwatched, false});
  }

 private:
  template <typename F>
  static bool RunAllWith(const void* callable, std::span<const TaskId> tasks,
                         int worker, Watch watch) {
    for (TaskId task : tasks) {
      watch.running.store(task, std::memory_order_relaxed);
      (*static_cast<const F*>(callable))(task, worker);
      if (watch.interrupted.load(std::memory_order_acquire)) return false;
    }
    return true;
  }

  const void* callable_;
  bool (*run_all_)(const void*, std::span<const TaskId>, int, Watch);
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_TASK_FUNCTION_H_
