// The edges of a graph, as one list of tasks for each task, in two flat arrays.

#ifndef WEFT_DETAILS_SCHEDULER_TASK_LISTS_H_
#define WEFT_DETAILS_SCHEDULER_TASK_LISTS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace weft::details {

using TaskId = uint32_t;

class TaskLists {
 public:
  // Adds the next task's list.
  void Append(std::span<const TaskId> list);

  // Keeps the memory.
  void Clear();

  // In all lists.
  size_t items() const { return items_.size(); }

  TaskId size() const { return static_cast<TaskId>(starts_.size() - 1); }

  std::span<const TaskId> operator[](TaskId task) const {
    return {items_.data() + starts_[task], items_.data() + starts_[task + 1]};
  }
  std::span<TaskId> operator[](TaskId task) {
    return {items_.data() + starts_[task], items_.data() + starts_[task + 1]};
  }

  // Becomes `other` with every edge turned round. Each list is in rising order.
  void AssignReversed(const TaskLists& other);

  // Takes the lists as predecessors: smaller ids, in rising order, without
  // repeats. Leaves out each edge that a longer path implies. The search visits
  // about `budget` edges at most; if that is too few, long edges may stay.
  TaskLists WithoutImpliedEdges(size_t budget) const;

 private:
  std::vector<uint32_t> starts_ = {0};
  std::vector<TaskId> items_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_TASK_LISTS_H_
