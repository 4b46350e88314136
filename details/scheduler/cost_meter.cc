#include "weft/details/scheduler/cost_meter.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "weft/platform/tuning.h"
#include "weft/platform/wait.h"

namespace weft::details {
namespace {

using Nanoseconds = std::chrono::duration<double, std::nano>;

// What the timing itself adds to a task's time.
double ClockNanoseconds() {
  Clock::duration least = Clock::duration::max();
  for (int i = 0; i < 8; ++i) {
    const Clock::time_point start = Clock::now();
    least = std::min(least, Clock::now() - start);
  }
  return Nanoseconds(least).count();
}

}  // namespace

CostMeter::CostMeter(Batches& batches)
    : batches_(batches),
      milliseconds_(batches.schedule().size()),
      nanoseconds_(batches.schedule().size()) {
  StartMeasuring();
}

void CostMeter::Record(std::chrono::nanoseconds step) {
  ++steps_;
  if (measuring_) {
    RecordTasks();
    return;
  }
  const bool slow =
      grouped_ && Nanoseconds(step - tuning::kSlowStepMargin).count() >
                      2 * total_nanoseconds_;
  slow_steps_ = slow ? slow_steps_ + 1 : 0;
  if (slow_steps_ == tuning::kSlowSteps ||
      steps_ == tuning::kStepsBetweenMeasurements) {
    StartMeasuring();
  }
}

void CostMeter::StartMeasuring() {
  if (grouped_) batches_.Separate();
  std::ranges::fill(nanoseconds_, std::numeric_limits<float>::infinity());
  measuring_ = true;
  hold_back_ = grouped_ = false;
  steps_ = slow_steps_ = 0;
}

void CostMeter::RecordTasks() {
  const double clock = ClockNanoseconds();
  double this_step = 0;
  total_nanoseconds_ = 0;
  for (size_t task = 0; task < nanoseconds_.size(); ++task) {
    const auto time = static_cast<float>(std::max<double>(
        milliseconds_[task] * 1e6 - clock, tuning::kMinTaskNanoseconds));
    nanoseconds_[task] = std::min(nanoseconds_[task], time);
    this_step += time;
    total_nanoseconds_ += nanoseconds_[task];
  }

  const bool cheap_alone = hold_back_ && AreCheap(this_step);
  hold_back_ = AreCheap(total_nanoseconds_);
  if (steps_ < tuning::kMinMeasuredSteps) return;
  if (cheap_alone) {
    batches_.Group(nanoseconds_);
    grouped_ = true;
  } else if (hold_back_ && steps_ < tuning::kMaxMeasuredSteps) {
    return;  // This step may just have been unlucky.
  }
  measuring_ = false;
  steps_ = 0;
}

bool CostMeter::AreCheap(double total_nanoseconds) const {
  return total_nanoseconds < static_cast<double>(nanoseconds_.size()) *
                                 tuning::kCheapTaskNanoseconds;
}

}  // namespace weft::details
