// A lock that a waiting thread can give up on.

#ifndef WEFT_FRAMEWORK_CORE_TURN_H_
#define WEFT_FRAMEWORK_CORE_TURN_H_

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "weft/platform/function_ref.h"

namespace weft {

// Sole use of whatever a Turns guards, for as long as it lives.
class Turn {
 public:
  class Turns {
    friend class Turn;
    std::mutex mutex_;
    std::condition_variable ended_;
    bool taken_ = false;
  };

  // While it waits, calls `check` now and then, which may throw.
  Turn(Turns& turns, FunctionRef<void()> check) : turns_(turns) {
    constexpr std::chrono::milliseconds kBetweenChecks(5);
    std::unique_lock lock(turns.mutex_);
    while (turns.taken_) {
      check();
      turns.ended_.wait_for(lock, kBetweenChecks);
    }
    turns.taken_ = true;
  }

  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    const std::scoped_lock lock(turns_.mutex_);
    turns_.taken_ = false;
    turns_.ended_.notify_one();
  }

 private:
  Turns& turns_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_TURN_H_
