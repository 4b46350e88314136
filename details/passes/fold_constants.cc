#include "weft/details/passes/fold_constants.h"

#include <algorithm>
#include <ranges>

#include "weft/details/planning_constants.h"

namespace weft::details {
namespace {

// A large value that an op makes from little is better made at each step, by
// each device for its own rows, than kept whole on all of them.
bool IsWorthFolding(const Dataflow::Node& node) {
  if (node.inputs.empty() && node.def->type == "Constant") return true;
  if (IsView(*node.def, node.signature)) return true;
  return node.def->cpu &&
         std::ranges::all_of(node.signature.outputs,
                             [](const TensorType& type) {
                               return type.size() <= kMaxFoldedElements;
                             });
}

std::vector<bool> FindFoldable(const Dataflow& dataflow) {
  std::vector<bool> foldable(dataflow.num_values());
  for (const Dataflow::Node& node : dataflow.nodes()) {
    bool folds = IsWorthFolding(node);
    for (size_t i = 0; folds && i < node.inputs.size(); ++i) {
      folds = !node.reads(i) || foldable[Index(node.inputs[i])];
    }
    for (Value output : node.outputs) foldable[Index(output)] = folds;
  }
  return foldable;
}

}  // namespace

std::vector<Value> FedValues(const Dataflow& dataflow) {
  std::vector<Value> fed;
  for (int i = 0; i < dataflow.num_values(); ++i) {
    const auto value = static_cast<Value>(i);
    if (dataflow.info(value).source == Dataflow::ValueInfo::Source::kInput) {
      fed.push_back(value);
    }
  }
  return fed;
}

Residue FoldConstants(Dataflow& dataflow,
                      std::span<const std::string> fetches) {
  const std::vector<bool> foldable = FindFoldable(dataflow);
  Residue residue{dataflow, {}, {}, {}};

  std::vector<bool> computed(dataflow.num_values());
  auto need = [&](Value value) {
    if (foldable[Index(value)]) {
      residue.constants[value] = dataflow.Evaluate(value);
    } else {
      computed[Index(value)] = true;
    }
  };
  for (const std::string& fetch : fetches) {
    residue.fetches.push_back(dataflow.PartsOf(dataflow.Final(fetch)));
    std::ranges::for_each(residue.fetches.back().values, need);
  }
  for (const Persistent& persistent : dataflow.program().persistents()) {
    need(dataflow.Final(persistent.name));
  }
  for (const Dataflow::Node& node : std::views::reverse(dataflow.nodes())) {
    if (std::ranges::none_of(node.outputs, [&](Value output) -> bool {
          return computed[Index(output)];
        })) {
      continue;
    }
    residue.nodes.push_back(&node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.reads(i)) need(node.inputs[i]);
    }
  }
  std::ranges::reverse(residue.nodes);
  return residue;
}

}  // namespace weft::details
