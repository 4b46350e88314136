// What all the threads of a step share: which tasks are ready, whether the step
// has failed, and whether anyone is still at work. Thread-safe, but for
// Begin().

#ifndef WEFT_DETAILS_SCHEDULER_PROGRESS_H_
#define WEFT_DETAILS_SCHEDULER_PROGRESS_H_

#include <atomic>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "weft/details/scheduler/schedule.h"
#include "weft/details/scheduler/scheduler.h"
#include "weft/platform/wait.h"
#include "weft/platform/workers.h"

namespace weft::details {

class Progress {
 public:
  // Between steps, `schedule` may change to one with fewer tasks.
  Progress(const Schedule& schedule, Workers& workers);

  // Starts a step, in which the caller has one hold.
  void Begin(const Scheduler::Step& step);

  const Scheduler::Step& step() const { return *step_; }

  // Cancel() brings it forward.
  Clock::time_point deadline() const { return deadline_; }

  // Notes that a predecessor of `task` is out of the way, and returns whether
  // it was the last.
  bool Release(TaskId task) {
    const uint32_t index = schedule_.node(task).counter;
    if (index == Schedule::kNoCounter) return true;
    // The last to arrive has nobody to tell, and so need not write.
    std::atomic<uint32_t>& counter = counters_[index];
    return counter.load(std::memory_order_acquire) == 1 ||
           counter.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }

  // A stream's tasks become ready in order, so their number says which are. It
  // also changes on a failure, to wake the feeder.
  WaitableCounter& ready_on(int stream) { return ready_[stream].count; }
  void MarkReadyToIssue(TaskId task);
  void MarkIssued() { --issuable_; }
  bool nothing_to_issue() const { return issuable_ == 0; }

  // Each task that waits in an inbox has a hold on the step, as does each
  // worker that runs tasks and each feeder. The step is over when no hold is
  // left, so after Drop() this object may be gone.
  void Hold(int64_t holds = 1) { holds_ += holds; }
  void Drop(int64_t holds = 1);
  bool over() const { return holds_ == 0; }

  // Only the first failure is kept. Call the first two from a catch block.
  void FailWithCurrentException() noexcept;
  void FailIn(TaskId task) noexcept;
  void TimeOut(std::span<const TaskId> unfinished) noexcept;
  void Cancel() noexcept;
  bool failed() const { return failed_; }

  // Raised by a failure, and for an Alarm to raise at the deadline.
  std::atomic<bool>& interrupted() { return interrupted_; }

  // Once the step is over.
  void ThrowIfFailed();

 private:
  struct alignas(kCacheLine) ReadyCount {
    WaitableCounter count;
  };

  const Schedule& schedule_;
  Workers& workers_;
  std::vector<std::atomic<uint32_t>> counters_;
  std::vector<ReadyCount> ready_;

  const Scheduler::Step* step_ = nullptr;
  std::atomic<Clock::time_point> deadline_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;

  alignas(kCacheLine) std::atomic<int64_t> holds_ = 0;
  alignas(kCacheLine) std::atomic<int64_t> issuable_ = 0;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_PROGRESS_H_
