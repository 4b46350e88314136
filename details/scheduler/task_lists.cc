#include "weft/details/scheduler/task_lists.h"

#include <algorithm>
#include <numeric>

#include "weft/platform/error.h"

namespace weft::details {
namespace {

// Implied edges are sought from a block of consecutive tasks at a time, so that
// a set of them is one word.
constexpr TaskId kBlock = 64;

// For each block, the last task that an implied edge from it could reach.
std::vector<TaskId> LastJoins(const TaskLists& predecessors) {
  std::vector<TaskId> last(predecessors.size() / kBlock + 1);
  for (TaskId task = 0; task < predecessors.size(); ++task) {
    if (predecessors[task].size() < 2) continue;
    for (TaskId before : predecessors[task]) last[before / kBlock] = task;
  }
  return last;
}

}  // namespace

void TaskLists::Append(std::span<const TaskId> list) {
  if (starts_.size() + items_.size() + list.size() > INT32_MAX) {
    Fail(ErrorCode::kUnsupported, "the graph has more than ", INT32_MAX,
         " tasks and edges");
  }
  items_.insert(items_.end(), list.begin(), list.end());
  starts_.push_back(static_cast<uint32_t>(items_.size()));
}

void TaskLists::Clear() {
  starts_.resize(1);
  items_.clear();
}

void TaskLists::AssignReversed(const TaskLists& other) {
  starts_.assign(other.starts_.size(), 0);
  items_.resize(other.items_.size());
  for (TaskId item : other.items_) ++starts_[item];
  // Each start begins at its list's end, and moves back as the list fills.
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (TaskId task = size(); task-- > 0;) {
    for (TaskId item : other[task]) items_[--starts_[item]] = task;
  }
}

// Sweeps forward from each block, noting which of its tasks come before each
// later one. An edge is implied if its source comes before another predecessor.
TaskLists TaskLists::WithoutImpliedEdges(size_t budget) const {
  const std::vector<TaskId> last_joins = LastJoins(*this);
  const size_t visits_per_block = budget / last_joins.size();
  std::vector<uint64_t> ancestors(size());
  std::vector<bool> implied(items_.size());

  for (TaskId first = 0; first < size(); first += kBlock) {
    size_t visits = 0;
    for (TaskId task = first; task <= last_joins[first / kBlock]; ++task) {
      const std::span<const TaskId> all = (*this)[task];
      const std::span near(std::ranges::lower_bound(all, first), all.end());
      visits += near.size() + 1;
      if (visits > visits_per_block) break;

      uint64_t indirect = 0;
      for (TaskId before : near) indirect |= ancestors[before];
      ancestors[task] = indirect;
      for (const TaskId& before : near) {
        if (before >= first + kBlock) break;
        const uint64_t bit = uint64_t{1} << (before - first);
        if ((indirect & bit) != 0) implied[&before - items_.data()] = true;
        ancestors[task] |= bit;
      }
    }
  }

  TaskLists result;
  for (TaskId task = 0; task < size(); ++task) {
    for (uint32_t edge = starts_[task]; edge < starts_[task + 1]; ++edge) {
      if (!implied[edge]) result.items_.push_back(items_[edge]);
    }
    result.starts_.push_back(static_cast<uint32_t>(result.items_.size()));
  }
  return result;
}

}  // namespace weft::details
