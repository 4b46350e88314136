// Raises a flag at a set time, so that workers can heed a deadline without
// reading the clock, which costs more than a small task. Setting it for later
// than before, as each step does, wakes no thread.

#ifndef WEFT_DETAILS_SCHEDULER_ALARM_H_
#define WEFT_DETAILS_SCHEDULER_ALARM_H_

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "weft/platform/wait.h"

namespace weft::details {

class Alarm {
 public:
  // Keeps the alarm set while it lives. One at a time.
  class Setting {
   public:
    Setting(Alarm& alarm, Clock::time_point time, std::atomic<bool>& flag)
        : alarm_(alarm) {
      alarm_.Set(time, &flag);
    }
    ~Setting() { alarm_.Set(kNever, nullptr); }

   private:
    Alarm& alarm_;
  };

  Alarm();
  ~Alarm();

 private:
  void Set(Clock::time_point time, std::atomic<bool>* flag);
  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  Clock::time_point time_ = kNever;
  std::atomic<bool>* flag_ = nullptr;
  Clock::time_point next_look_ = kNever;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_ALARM_H_
