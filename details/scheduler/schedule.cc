#include "weft/details/scheduler/schedule.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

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
          tuning::kImpliedEdgeBudget)) {
  nodes_.reserve(tasks.size());
  for (const Task& task : tasks) {
    nodes_.push_back({task.stream, task.home, CostOf(task)});
  }
  Freeze();
}

void Schedule::Clear() {
  nodes_.clear();
  predecessors_.Clear();
}

void Schedule::Add(const Node& node, std::span<const TaskId> predecessors) {
  nodes_.push_back({node.stream, node.home, node.nanoseconds});
  predecessors_.Append(predecessors);
}

void Schedule::Freeze() {
  successors_.AssignReversed(predecessors_);
  roots_.clear();
  max_ready_ = 0;
  streams_ = 0;
  for (TaskId task = 0; task < size(); ++task) {
    streams_ = std::max(streams_, nodes_[task].stream + 1);
    if (predecessors_[task].empty()) roots_.push_back(task);
    // A task that finishes gives its own place to one of its successors.
    max_ready_ += std::max<size_t>(successors_[task].size(), 1) - 1;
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
  // It holds the joins' ids until they are sorted.
  counters_.clear();
  counters_.reserve(size());
  for (TaskId task = 0; task < size(); ++task) {
    if (predecessors_[task].size() > 1) counters_.push_back(task);
  }
  std::ranges::sort(counters_, {}, [this](TaskId task) {
    return std::pair(nodes_[task].home, task);
  });
  for (uint32_t index = 0; index < counters_.size(); ++index) {
    const TaskId task = counters_[index];
    nodes_[task].counter = index;
    counters_[index] = static_cast<uint32_t>(predecessors_[task].size());
  }
}

}  // namespace weft::details
