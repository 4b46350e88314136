#include "weft/details/planner.h"

#include <array>
#include <utility>

#include "weft/details/passes/assign_layouts.h"
#include "weft/details/passes/choose_owners.h"
#include "weft/details/passes/fold_constants.h"
#include "weft/details/passes/insert_handles.h"
#include "weft/details/passes/plan_memory.h"
#include "weft/details/passes/work_in_place.h"

namespace weft::details {
namespace {

// The pass that first makes a graph, and those that then rewrite it.
constexpr std::string_view kFirstPass = "insert_handles";

struct Pass {
  std::string_view name;
  void (*run)(SsaGraph&);
};

constexpr auto kPasses = std::to_array<Pass>({
    {"work_in_place", WorkInPlace},
    {"plan_memory", PlanMemory},
});

// How many of kPasses to run.
size_t CountPasses(std::string_view last) {
  if (last.empty()) return kPasses.size();
  std::vector<std::string_view> names = {kFirstPass};
  for (const Pass& pass : kPasses) names.push_back(pass.name);
  for (size_t count = 0; count < names.size(); ++count) {
    if (names[count] == last) return count;
  }
  Fail(ErrorCode::kInvalidArgument, "there is no pass ", Quoted(last),
       "; the passes are ", Join(names));
}

}  // namespace

Plan MakePlan(Dataflow& dataflow, const TensorMap& feeds,
              std::span<const std::string> fetches,
              const PlanOptions& options) {
  const size_t num_passes = CountPasses(options.last_pass);
  const int num_devices = options.topology.size();

  const Residue residue = FoldConstants(dataflow, fetches);
  const FeedAxes axes = SplitFeeds(dataflow.program(), feeds, options.split);
  const Owners owners =
      options.own_updates ? ChooseOwners(residue, num_devices) : Owners();
  const Placement placement = AssignLayouts(residue, num_devices, axes, owners);
  SsaGraph graph = InsertHandles(residue, placement, options.topology);
  for (const Pass& pass : std::span(kPasses).first(num_passes)) pass.run(graph);
  return Plan(std::move(graph));
}

}  // namespace weft::details
