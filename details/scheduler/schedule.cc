#include "weft/details/scheduler/schedule.h"

#include <algorithm>
#include <functional>
#include <map>

#include "weft/platform/error.h"
#include "weft/platform/tuning.h"

namespace weft::details {
namespace {

// Keeps the longest path finite in a float.
constexpr double kMaxNanoseconds = 1e18;

float CostOf(const Task& task) {
  if (!(task.nanoseconds > tuning::kMinTaskNanoseconds)) {
    return tuning::kMinTaskNanoseconds;
  }
  return static_cast<float>(std::min(task.nanoseconds, kMaxNanoseconds));
}

// Each task's `after`, and the task before it on its stream.
TaskLists AllPredecessors(std::span<const Task> tasks) {
  TaskLists result;
  std::map<int, TaskId> last_on_stream;
  std::vector<TaskId> list;
  for (const Task& task : tasks) {
    const TaskId id = result.size();
    if (task.stream < Task::kNone || task.home < Task::kNone) {
      Fail(ErrorCode::kInvalidArgument, "task ", id,
           " has a negative stream or home");
    }
    list = task.after;
    if (task.stream != Task::kNone) {
      const auto [last, is_first] = last_on_stream.emplace(task.stream, id);
      if (!is_first) list.push_back(last->second);
      last->second = id;
    }
    std::ranges::sort(list);
    list.erase(std::unique(list.begin(), list.end()), list.end());
    if (!list.empty() && list.back() >= id) {
      Fail(ErrorCode::kInvalidArgument, "task ", id, " cannot come after task ",
           list.back());
    }
    result.Append(list);
  }
  return result;
}

}  // namespace

Schedule::Schedule(std::span<const Task> tasks)
    : predecessors_(AllPredecessors(tasks).WithoutImpliedEdges(
          tuning::kImpliedEdgeBudget)),
      successors_(predecessors_.Reversed()) {
  nodes_.reserve(tasks.size());
  for (const Task& task : tasks) {
    const TaskId id = size();
    nodes_.push_back({task.stream, task.home, CostOf(task), 0, kNoCounter});
    streams_ = std::max(streams_, task.stream + 1);
    if (predecessors_[id].empty()) roots_.push_back(id);
    // A task that finishes gives its own place to one of its successors.
    max_ready_ += std::max<size_t>(successors_[id].size(), 1) - 1;
  }
  max_ready_ = std::min(max_ready_ + roots_.size(), nodes_.size());
  OrderByUrgency();
  AssignCounters();
}

std::vector<TaskId> Schedule::Predecessors(TaskId task) const {
  return {predecessors_[task].begin(), predecessors_[task].end()};
}

void Schedule::OrderByUrgency() {
  const auto more_urgent = std::bind_front(&Schedule::MoreUrgent, this);
  for (TaskId task = size(); task-- > 0;) {
    const std::span<TaskId> successors = successors_[task];
    std::ranges::sort(successors, more_urgent);
    nodes_[task].critical_path =
        nodes_[task].nanoseconds +
        (successors.empty() ? 0 : nodes_[successors.front()].critical_path);
  }
  std::ranges::sort(roots_, more_urgent);
}

// One home's counters lie together, so that workers seldom share a cache line.
void Schedule::AssignCounters() {
  std::vector<TaskId> joins;
  for (TaskId task = 0; task < size(); ++task) {
    if (predecessors_[task].size() > 1) joins.push_back(task);
  }
  std::ranges::stable_sort(joins, {},
                           [this](TaskId task) { return nodes_[task].home; });
  for (TaskId task : joins) {
    nodes_[task].counter = static_cast<uint32_t>(counters_.size());
    counters_.push_back(static_cast<uint32_t>(predecessors_[task].size()));
  }
}

}  // namespace weft::details
