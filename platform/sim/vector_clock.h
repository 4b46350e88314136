// How far along each stream is known to have finished before some point.

#ifndef WEFT_PLATFORM_SIM_VECTOR_CLOCK_H_
#define WEFT_PLATFORM_SIM_VECTOR_CLOCK_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

namespace weft::sim {

// The `tick`th piece of work on a stream, from 1. Tick 0 is before everything.
struct Moment {
  size_t stream = 0;
  uint64_t tick = 0;

  bool operator==(const Moment&) const = default;
};

class VectorClock {
 public:
  bool Covers(Moment moment) const {
    return moment.tick <=
           (moment.stream < ticks_.size() ? ticks_[moment.stream] : 0);
  }

  void Include(Moment moment) {
    if (moment.stream >= ticks_.size()) ticks_.resize(moment.stream + 1);
    ticks_[moment.stream] = std::max(ticks_[moment.stream], moment.tick);
  }

  void Include(const VectorClock& other) {
    for (size_t stream = 0; stream < other.ticks_.size(); ++stream) {
      Include(Moment{stream, other.ticks_[stream]});
    }
  }

  // Greater for a clock that comes after another.
  uint64_t Total() const { return std::reduce(ticks_.begin(), ticks_.end()); }

 private:
  std::vector<uint64_t> ticks_;
};

}  // namespace weft::sim

#endif  // WEFT_PLATFORM_SIM_VECTOR_CLOCK_H_
