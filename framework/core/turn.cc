#include "weft/framework/core/turn.h"

namespace weft {

Turn::Turn(Turns& turns, FunctionRef<void()> check) : turns_(turns) {
  std::unique_lock lock(turns.mutex_);
  turns.line_.push_back(this);
  try {
    while (turns.line_.front() != this) {
      check();
      turns.ended_.wait_for(lock, kBetweenChecks);
    }
  } catch (...) {
    std::erase(turns.line_, this);
    throw;
  }
}

Turn::~Turn() {
  const std::scoped_lock lock(turns_.mutex_);
  std::erase(turns_.line_, this);
  turns_.ended_.notify_all();
}

}  // namespace weft
