#include "weft/details/scheduler/alarm.h"

#include "weft/platform/error.h"

namespace weft::details {

Alarm::Alarm() {
  try {
    thread_ = std::thread([this] { Serve(); });
  } catch (...) {
    RethrowWithContext("starting a thread for deadlines");
  }
}

Alarm::~Alarm() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Alarm::Set(Clock::time_point time, std::atomic<bool>* flag) {
  const std::lock_guard lock(mutex_);
  time_ = time;
  flag_ = flag;
  if (time < next_look_) {
    next_look_ = time;
    changed_.notify_one();
  }
}

void Alarm::Serve() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    if (now >= time_) {
      *flag_ = true;
      time_ = kNever;
    }
    if (now >= next_look_) next_look_ = time_;
    // A copy, since Set() changes the original during the wait.
    if (const Clock::time_point until = next_look_; until != kNever) {
      changed_.wait_until(lock, until);
    } else {
      changed_.wait(lock);
    }
  }
}

}  // namespace weft::details
