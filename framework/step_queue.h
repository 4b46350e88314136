// The steps that an executor has been asked to take later, and the thread that
// takes them, in order. The first step starts it. Thread-safe, and private.

#ifndef WEFT_FRAMEWORK_STEP_QUEUE_H_
#define WEFT_FRAMEWORK_STEP_QUEUE_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "weft/framework/core/tensor.h"
#include "weft/platform/function_ref.h"

namespace weft {

class StepQueue {
 public:
  using Step = std::function<std::vector<Tensor>()>;

  ~StepQueue() { Close(); }

  // `step` is destroyed before the future is ready, so the feeds that it holds
  // are by then the caller's alone.
  std::future<std::vector<Tensor>> Add(Step step);

  // Returns when the steps added so far have finished, or at once to one of
  // those steps. Meanwhile calls `check` now and then, which may throw.
  void WaitForEarlier(FunctionRef<void()> check);

  // Waits for all steps. Add none afterwards.
  void Close();

 private:
  struct Entry {
    Step step;
    std::promise<std::vector<Tensor>> results;
  };

  void Serve();
  static void Take(Entry entry);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> waiting_;
  uint64_t added_ = 0;
  uint64_t finished_ = 0;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_STEP_QUEUE_H_
