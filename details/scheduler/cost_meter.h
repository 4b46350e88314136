// Decides, from step to step, whether a schedule's tasks run in batches.
//
// Nothing is known about a task until it has run, so at first each is offered
// to all workers, and timed. If they turn out so cheap that sharing them one by
// one is a large part of the step, they are grouped. They are timed afresh now
// and then, and as soon as steps take much longer than was measured.

#ifndef WEFT_DETAILS_SCHEDULER_COST_METER_H_
#define WEFT_DETAILS_SCHEDULER_COST_METER_H_

#include <chrono>
#include <span>
#include <vector>

#include "weft/details/scheduler/batches.h"

namespace weft::details {

class CostMeter {
 public:
  // `batches` must be separated, and outlive it. Allocates nothing later.
  explicit CostMeter(Batches& batches);

  // Where the next step is to put each task's time; empty if it need not.
  std::span<double> milliseconds() {
    return measuring_ ? milliseconds_ : std::span<double>();
  }

  // Whether the other workers are to join the next step late. Tasks that wait
  // for each other look cheap when they start together, and must not end up in
  // one batch.
  bool hold_back() const { return measuring_ && hold_back_; }

  // After a step that did as those two asked, and succeeded.
  void Record(std::chrono::nanoseconds step);

 private:
  void StartMeasuring();
  void RecordTasks();
  bool AreCheap(double total_nanoseconds) const;

  Batches& batches_;
  std::vector<double> milliseconds_;

  // By task, the least time measured: noise only ever adds.
  std::vector<float> nanoseconds_;
  double total_nanoseconds_ = 0;

  bool measuring_ = false;
  bool hold_back_ = false;
  bool grouped_ = false;
  int steps_ = 0;       // Since measuring began or ended.
  int slow_steps_ = 0;  // In a row.
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_COST_METER_H_
