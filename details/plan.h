// A graph that is frozen, with the schedule that its memory accesses call for.
// Immutable, and independent of any open device.

#ifndef WEFT_DETAILS_PLAN_H_
#define WEFT_DETAILS_PLAN_H_

#include <span>
#include <string>
#include <vector>

#include "weft/details/scheduler/schedule.h"
#include "weft/details/ssa_graph.h"
#include "weft/framework/core/reports.h"

namespace weft::details {

// A task for each handle. It comes after the last to write what it reads, and
// after all who have used the bytes that it writes.
std::vector<Task> TasksOf(const SsaGraph& graph);

class Plan {
 public:
  explicit Plan(SsaGraph graph)
      : graph_(std::move(graph)), schedule_(TasksOf(graph_)) {}

  // With another order than the graph calls for, to test what checks plans.
  Plan(SsaGraph graph, std::span<const Task> tasks)
      : graph_(std::move(graph)), schedule_(tasks) {}

  const SsaGraph& graph() const { return graph_; }
  const Schedule& schedule() const { return schedule_; }

  // For errors: names the op, a variable and the device.
  std::string Describe(TaskId task) const;

  PlanReport Report() const;

 private:
  SsaGraph graph_;
  Schedule schedule_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_PLAN_H_
