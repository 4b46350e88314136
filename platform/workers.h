// The threads behind a ThreadPool, as the scheduler sees them.
//
// A worker looks for the attached job's tasks first, and then for a loop to
// help with. With neither it goes idle: it spins on a word of its own, and then
// sleeps on it. Whoever adds work claims an idle worker by changing that word,
// so each piece of work calls a different worker, and costs a system call only
// if that one sleeps.
//
// No work is overlooked, because a worker declares itself idle and then looks
// again, while others add work and then look for idle workers, all with
// sequentially consistent operations.
//
// With an external pool, a worker that is asleep has no thread: going to sleep
// gives the thread back, and waking asks for one. It may never come, so the
// caller is woken too.

#ifndef WEFT_PLATFORM_WORKERS_H_
#define WEFT_PLATFORM_WORKERS_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "weft/platform/borrowed_threads.h"
#include "weft/platform/function_ref.h"
#include "weft/platform/wait.h"

namespace weft {

class Workers {
 public:
  // The worker that has no thread: whoever attached the job plays it.
  static constexpr int kCaller = 0;

  // A source of tasks.
  class Job {
   public:
    virtual bool HasReadyTasks() const = 0;

    // Returns when none is left to take. Never entered from inside a task or a
    // loop, so what a task keeps per worker is its own until it returns.
    virtual void RunReadyTasks(int worker) noexcept = 0;

   protected:
    ~Job() = default;
  };

  // Offers a job to the workers while it lives; none is inside the job
  // afterwards. Jobs take turns, so a task must not attach another.
  class Attachment {
   public:
    Attachment(Workers& workers, Job& job);
    ~Attachment();

   private:
    Workers& workers_;
    std::lock_guard<std::mutex> turn_;
  };

  // While it lives, adds up the time that other workers spend on the loops that
  // this thread starts, and on loops inside those.
  class HelpMeter {
   public:
    HelpMeter();
    HelpMeter(const HelpMeter&) = delete;
    HelpMeter& operator=(const HelpMeter&) = delete;
    ~HelpMeter();

    // Since the last call. Not during a loop.
    int64_t TakeNanoseconds() {
      const int64_t taken = nanoseconds_.load(std::memory_order_relaxed);
      nanoseconds_.store(0, std::memory_order_relaxed);
      return taken;
    }

   private:
    std::atomic<int64_t> nanoseconds_ = 0;
    std::atomic<int64_t>* outer_;
  };

  // With more than `cores` awake, none spins and none is woken for a loop.
  // If `external` is given, no thread is started.
  Workers(int count, int cores, BorrowedThreads::Lender external = {});
  ~Workers();

  int size() const { return static_cast<int>(slots_.size()); }

  // As ThreadPool::ParallelFor().
  void ParallelFor(int64_t chunks, FunctionRef<void(int64_t)> body);

  // Works as kCaller until `done`, and returns false if it finds itself idle at
  // the deadline instead. Whoever makes `done` true must call WakeCaller().
  bool WorkAsCaller(FunctionRef<bool()> done, Clock::time_point deadline);
  void WakeCaller();

  // Call once for each task made ready. Calls `preferred` if that worker is
  // idle, and otherwise any that is.
  void WakeForTask(int preferred);

 private:
  struct Loop;

  enum State : uint32_t { kBusy, kSpinning, kAsleep };
  struct alignas(kCacheLine) Slot {
    std::atomic<uint32_t> state = kBusy;
    bool slept_long = false;  // When it was last idle. Only for its own worker.
  };

  bool WorkUntil(int worker, FunctionRef<bool()> done,
                 Clock::time_point deadline);
  void VisitJob(FunctionRef<void(Job&)> visit);
  bool HasWork();

  Loop* FindLoop() const;
  bool HelpWithLoop();
  void RunChunks(Loop& loop);

  bool Idle(int worker, FunctionRef<bool()> done, Clock::time_point deadline);
  void Sleep(int worker, Clock::time_point deadline);
  State Claim(int worker);
  bool Wake(int worker);
  bool WakeAny(State state);
  bool IsBorrowed(int worker) const { return borrowed_ && worker != kCaller; }
  void Borrow(int worker);
  void Stop();

  const int cores_;
  std::vector<Slot> slots_;
  std::vector<std::thread> threads_;
  std::unique_ptr<BorrowedThreads> borrowed_;  // In place of `threads_`.
  std::atomic<bool> stopping_ = false;
  std::mutex job_turn_;

  // Both may be off for a moment, but `idle_` is never too low.
  alignas(kCacheLine) std::atomic<int> idle_ = 0;
  std::atomic<int> awake_ = 1;

  alignas(kCacheLine) std::atomic<Job*> job_ = nullptr;
  std::atomic<int> job_visitors_ = 0;

  // A list through the stack frames of ParallelFor(), newest first.
  alignas(kCacheLine) SpinLock loops_lock_;
  std::atomic<Loop*> loops_ = nullptr;
};

}  // namespace weft

#endif  // WEFT_PLATFORM_WORKERS_H_
