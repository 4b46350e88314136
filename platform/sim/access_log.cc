#include "weft/platform/sim/access_log.h"

#include <algorithm>
#include <iterator>

namespace weft::sim {

std::optional<AccessLog::Use> AccessLog::FindConflict(
    const Access& access, const VectorClock& clock) const {
  if (access.bytes == 0) return std::nullopt;
  const auto begin = reinterpret_cast<uintptr_t>(access.memory);
  auto range = ranges_.upper_bound(begin);
  if (range != ranges_.begin() && std::prev(range)->second.end > begin) --range;
  for (; range != ranges_.end() && range->first < begin + access.bytes;
       ++range) {
    for (const Use& use : range->second.uses) {
      if ((use.writes || access.writes) && !clock.Covers(use.moment)) {
        return use;
      }
    }
  }
  return std::nullopt;
}

void AccessLog::Add(const Access& access, Moment moment,
                    std::string_view name) {
  if (access.bytes == 0) return;
  const auto begin = reinterpret_cast<uintptr_t>(access.memory);
  const uintptr_t end = begin + access.bytes;
  const Use use{moment, name, access.writes};
  SplitAt(begin);
  SplitAt(end);
  auto range = ranges_.lower_bound(begin);
  if (access.writes) {
    range = ranges_.erase(range, ranges_.lower_bound(end));
    ranges_.emplace_hint(range, begin, Range{end, {use}});
    return;
  }
  for (uintptr_t at = begin; at < end; at = range++->second.end) {
    if (range == ranges_.end() || range->first > at) {
      const uintptr_t gap_end =
          range == ranges_.end() ? end : std::min(range->first, end);
      range = ranges_.emplace_hint(range, at, Range{gap_end, {}});
    }
    std::erase_if(range->second.uses, [&](const Use& old) {
      return !old.writes && old.moment.stream == moment.stream;
    });
    range->second.uses.push_back(use);
  }
}

void AccessLog::Trim(const VectorClock& host) {
  if (ranges_.size() <= 2 * ranges_after_trim_) return;
  std::erase_if(ranges_, [&](const auto& range) {
    return std::ranges::all_of(range.second.uses, [&](const Use& use) {
      return host.Covers(use.moment);
    });
  });
  ranges_after_trim_ = ranges_.size();
}

void AccessLog::SplitAt(uintptr_t address) {
  const auto next = ranges_.lower_bound(address);
  if (next == ranges_.begin()) return;
  Range& range = std::prev(next)->second;
  if (range.end <= address) return;
  ranges_.emplace_hint(next, address, range);
  range.end = address;
}

}  // namespace weft::sim
