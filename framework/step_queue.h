// The one line in which an executor's steps wait: those that a caller takes
// itself, and those that it leaves to this queue's thread. The first of those
// starts the thread. Thread-safe, and private.

#ifndef WEFT_FRAMEWORK_STEP_QUEUE_H_
#define WEFT_FRAMEWORK_STEP_QUEUE_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <thread>
#include <vector>

#include "weft/framework/core/tensor.h"
#include "weft/platform/function_ref.h"

namespace weft {

class StepQueue {
 public:
  using Step = std::function<std::vector<Tensor>()>;

  // The front of the line, for as long as it lives.
  class Front {
   public:
    // While it waits, calls `check` now and then, which may throw.
    Front(StepQueue& queue, FunctionRef<void()> check);
    Front(const Front&) = delete;
    Front& operator=(const Front&) = delete;
    ~Front();

   private:
    StepQueue& queue_;
    uint64_t ticket_;
  };

  ~StepQueue() { Close(); }

  // `step` is destroyed before the future is ready, so the feeds that it holds
  // are by then the caller's alone. Until it starts, `withdraw` takes it out of
  // the line, with kCancelled.
  std::future<std::vector<Tensor>> Add(Step step,
                                       const std::stop_token& withdraw);

  // Waits for all that were added. Add none afterwards.
  void Close();

 private:
  struct Entry;

  void Serve();
  void Withdraw(uint64_t ticket);
  void Leave(uint64_t ticket);  // Needs `mutex_`.

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t next_ticket_ = 0;
  uint64_t front_ = 0;
  std::set<uint64_t> left_early_;
  std::map<uint64_t, std::shared_ptr<Entry>> added_;  // By ticket.
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_STEP_QUEUE_H_
