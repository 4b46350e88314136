// A kernel on a GPU cannot be stopped, so a step that times out or is cancelled
// may leave one running. Until it has ended, no other step may use the memory.

#ifndef WEFT_DETAILS_SCHEDULER_LEFTOVER_WORK_H_
#define WEFT_DETAILS_SCHEDULER_LEFTOVER_WORK_H_

#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "weft/platform/error.h"
#include "weft/platform/stream.h"

namespace weft::details {

class LeftoverWork {
 public:
  // Notes all that `stream` has queued so far.
  void Add(Stream& stream) {
    std::unique_ptr<Event> end = stream.NewEvent(/*timed=*/false);
    stream.Record(*end);
    ends_.push_back(std::move(end));
  }

  // Returns when all that was noted has ended. Throws kTimeout.
  void Wait(std::chrono::duration<double> timeout) {
    if (ends_.empty()) return;
    const auto start = std::chrono::steady_clock::now();
    while (!ends_.empty()) {
      if (ends_.back()->Done()) {
        ends_.pop_back();
      } else if (std::chrono::steady_clock::now() - start < timeout) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      } else {
        Fail(ErrorCode::kTimeout,
             "a device is still running work from a step that was given up");
      }
    }
  }

 private:
  std::vector<std::unique_ptr<Event>> ends_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_LEFTOVER_WORK_H_
