// The way back from a Dataflow to ops over named variables.

#include <map>
#include <set>
#include <utility>

#include "weft/framework/core/dataflow.h"

namespace weft {
namespace {

std::vector<std::string> Names(const Dataflow& dataflow,
                               const std::vector<Value>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (Value value : values) names.push_back(dataflow.info(value).name);
  return names;
}

}  // namespace

Program Dataflow::ToProgram() const {
  Program result;
  for (const Input& input : program_.inputs()) result.AddInput(input);
  for (const Persistent& persistent : program_.persistents()) {
    result.AddPersistent(persistent);
  }
  AddLengthOps(result);
  for (const Node& node : nodes_) {
    result.AddOp({node.def->type, Names(*this, node.inputs),
                  Names(*this, node.outputs), node.signature.attributes,
                  node.origin.name, node.origin.device});
  }

  // Variables take their last values all at once, as if in parallel: in a swap,
  // the first assignment must not disturb the source of the second.
  std::map<std::string, std::string> sources;
  for (const auto& [variable, value] : current_) {
    if (value != Value::kNone && info(value).name != variable) {
      sources[variable] = info(value).name;
    }
  }
  for (auto& [variable, source] : sources) {
    if (!sources.contains(source)) continue;
    std::string saved = result.UnusedName(StrCat(source, "@saved"));
    result.AddOp({"Identity", {source}, {saved}});
    source = std::move(saved);
  }
  for (const auto& [variable, source] : sources) {
    result.AddOp({"Identity", {source}, {variable}});
  }

  for (const std::string& output : program_.outputs()) result.AddOutput(output);
  return result;
}

// A program reaches a ragged feed's lengths through an op. Only those that are
// used get one, or the program would refuse dense feeds for no reason.
void Dataflow::AddLengthOps(Program& program) const {
  std::set<Value> used;
  for (const Node& node : nodes_)
    used.insert(node.inputs.begin(), node.inputs.end());
  for (const auto& [variable, value] : current_) used.insert(value);

  for (const auto& [variable, value] : initial_) {
    std::vector<Value> parts = WithLengths(value);
    while (parts.size() > 1 && !used.contains(parts.back())) parts.pop_back();
    for (size_t i = 1; i < parts.size(); ++i) {
      program.AddOp(
          {"weft.Lengths", {info(parts[i - 1]).name}, {info(parts[i]).name}});
    }
  }
}

std::string Describe(const Dataflow& dataflow, const Dataflow::Node& node) {
  return ToString(Op{.type = node.def->type,
                     .inputs = {},
                     .outputs = Names(dataflow, node.outputs),
                     .name = node.origin.name});
}

}  // namespace weft
