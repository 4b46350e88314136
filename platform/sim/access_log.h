// For each byte, the queued work that last wrote it and, on each stream, the
// work that last read it. That is enough to find every race: earlier accesses
// are ordered before these, or were reported. Not thread-safe.

#ifndef WEFT_PLATFORM_SIM_ACCESS_LOG_H_
#define WEFT_PLATFORM_SIM_ACCESS_LOG_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "weft/platform/sim/vector_clock.h"
#include "weft/platform/stream.h"

namespace weft::sim {

class AccessLog {
 public:
  struct Use {
    Moment moment;
    std::string_view name;  // May dangle once the host has seen `moment`.
    bool writes;
  };

  // A use that conflicts with `access` and that `clock` does not cover.
  std::optional<Use> FindConflict(const Access& access,
                                  const VectorClock& clock) const;

  void Add(const Access& access, Moment moment, std::string_view name);

  // Drops what `host` covers, since all later work comes after that. Does so
  // only now and then, so that the cost per Add() is constant.
  void Trim(const VectorClock& host);

  size_t ranges() const { return ranges_.size(); }

 private:
  struct Range {
    uintptr_t end;
    std::vector<Use> uses;
  };

  void SplitAt(uintptr_t address);

  std::map<uintptr_t, Range> ranges_;  // Disjoint, by first byte.
  size_t ranges_after_trim_ = 0;
};

}  // namespace weft::sim

#endif  // WEFT_PLATFORM_SIM_ACCESS_LOG_H_
