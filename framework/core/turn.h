// A lock that is granted in the order it was asked for, and that a waiting
// thread can give up on. Were it not fair, a loop of steps would take it again
// before any other thread had woken.

#ifndef WEFT_FRAMEWORK_CORE_TURN_H_
#define WEFT_FRAMEWORK_CORE_TURN_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "weft/platform/function_ref.h"

namespace weft {

// Sole use of whatever a Turns guards, for as long as it lives.
class Turn {
 public:
  static constexpr std::chrono::milliseconds kBetweenChecks{5};

  class Turns {
    friend class Turn;
    std::mutex mutex_;
    std::condition_variable ended_;
    std::vector<const Turn*> line_;  // The first has its turn.
  };

  // While it waits, calls `check` now and then, which may throw.
  Turn(Turns& turns, FunctionRef<void()> check);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  Turns& turns_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_TURN_H_
