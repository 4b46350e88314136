#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "weft/platform/conformance/communicator_rules.h"
#include "weft/platform/conformance/conformance.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

using conformance::kPatience;

// How long a task gives the call that scheduled it to return.
constexpr std::chrono::seconds kReturnPatience{5};

constexpr int kTasks = 200;

// Tasks share what they use, since a faulty pool may run them after the check.
void CheckDoesNotWait(const ExternalPool& pool) {
  struct Handshake {
    std::promise<void> returned;
    std::promise<bool> seen;
    std::once_flag once;
  };
  const auto handshake = std::make_shared<Handshake>();
  const std::shared_future<void> returned = handshake->returned.get_future();
  std::future<bool> seen = handshake->seen.get_future();
  pool([handshake, returned] {
    const bool in_time =
        returned.wait_for(kReturnPatience) == std::future_status::ready;
    std::call_once(handshake->once,
                   [&] { handshake->seen.set_value(in_time); });
  });
  handshake->returned.set_value();
  if (seen.wait_for(kPatience) != std::future_status::ready) {
    Fail(ErrorCode::kFailed, "it never ran a task");
  }
  if (!seen.get())
    Fail(ErrorCode::kFailed, "it waits for the task, or runs it on the spot");
}

class Tally {
 public:
  void Count(int task) {
    const std::scoped_lock lock(mutex_);
    ++runs_[task];
    changed_.notify_all();
  }

  void ExpectEachOnce() {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, kPatience,
                           [&] { return std::ranges::min(runs_) > 0; })) {
      Fail(ErrorCode::kFailed, "it lost a task");
    }
    if (std::ranges::max(runs_) > 1)
      Fail(ErrorCode::kFailed, "it ran a task twice");
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int> runs_ = std::vector<int>(2 * kTasks);
};

// Two threads schedule tasks, and each of those schedules another.
void CheckRunsEachOnce(const ExternalPool& pool) {
  const auto tally = std::make_shared<Tally>();
  const auto schedule = [&](int first) {
    for (int task = first; task < kTasks; task += 2) {
      pool([pool, tally, task] {
        pool([tally, task] { tally->Count(kTasks + task); });
        tally->Count(task);
      });
    }
  };
  std::future<void> other = std::async(std::launch::async, schedule, 1);
  schedule(0);
  other.get();
  tally->ExpectEachOnce();
}

void CheckServesLoops(const ExternalPool& pool) {
  constexpr int64_t kChunks = 16;
  ThreadPool borrower(4, pool);
  std::atomic<int64_t> calls = 0;
  for (int loop = 0; loop < kTasks; ++loop) {
    borrower.ParallelFor(kChunks, [&](int64_t) {
      borrower.ParallelFor(kChunks, [&](int64_t) { ++calls; });
    });
  }
  if (calls != kTasks * kChunks * kChunks) {
    Fail(ErrorCode::kFailed, "loops on it lost or repeated chunks");
  }
}

}  // namespace

void CheckThreadPool(const ExternalPool& pool) try {
  if (!pool) Fail(ErrorCode::kInvalidArgument, "there is none");
  CheckDoesNotWait(pool);
  CheckRunsEachOnce(pool);
  CheckServesLoops(pool);
} catch (...) {
  RethrowWithContext("checking a thread pool");
}

}  // namespace weft
