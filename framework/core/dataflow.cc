#include "weft/framework/core/dataflow.h"

#include <utility>

#include "weft/framework/core/arguments.h"

namespace weft {
namespace {

using Source = Dataflow::ValueInfo::Source;

struct OpUse {
  bool needed = false;
  std::set<std::string_view> last_writes;  // Outputs that no later op writes.
};

std::vector<OpUse> FindUses(const Program& program,
                            std::span<const std::string> roots) {
  std::set<std::string_view> live(roots.begin(), roots.end());
  for (const Persistent& persistent : program.persistents()) {
    live.insert(persistent.name);
  }
  std::set<std::string_view> written;
  std::vector<OpUse> uses(program.ops().size());
  for (size_t i = uses.size(); i-- > 0;) {
    const Op& op = program.ops()[i];
    for (const std::string& output : op.outputs) {
      if (output.empty()) continue;
      if (live.erase(output) > 0) uses[i].needed = true;
      if (written.insert(output).second) uses[i].last_writes.insert(output);
    }
    if (uses[i].needed) live.insert(op.inputs.begin(), op.inputs.end());
  }
  return uses;
}

std::vector<std::string> Names(const Dataflow& dataflow,
                               const std::vector<Value>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (Value value : values) names.push_back(dataflow.info(value).name);
  return names;
}

}  // namespace

Dataflow::Dataflow(const Program& program, const OpRegistry& ops,
                   const TensorMap& feeds, std::span<const std::string> roots)
    : PrimitiveRewriter(ops), program_(program), feeds_(feeds) {
  ops.CheckKnows(program);
  CheckArguments(program, feeds, roots);

  for (int i = 0; i < std::ssize(program.inputs()); ++i) {
    const std::string& name = program.inputs()[i].name;
    const auto feed = feeds.find(name);
    initial_[name] = feed == feeds.end() ? Value::kNone
                                         : AddValue(name, feed->second.type(),
                                                    Source::kInput, i);
  }
  for (int i = 0; i < std::ssize(program.persistents()); ++i) {
    const Persistent& persistent = program.persistents()[i];
    initial_[persistent.name] = AddValue(
        persistent.name, persistent.initial.type(), Source::kPersistent, i);
  }
  current_ = initial_;

  const std::vector<OpUse> uses = FindUses(program, roots);
  for (size_t i = 0; i < uses.size(); ++i) {
    const Op& op = program.ops()[i];
    if (uses[i].needed) {
      AddOp(op, uses[i].last_writes);
    } else {
      for (const std::string& output : op.outputs) current_.erase(output);
    }
  }
  set_origin({});

  for (const std::string& root : roots) Final(root);
  for (const Persistent& persistent : program.persistents()) {
    CheckKeepsType(persistent, type(Final(persistent.name)));
  }
}

const Dataflow::ValueInfo& Dataflow::info(Value value) const {
  return values_.at(static_cast<size_t>(value));
}

Value Dataflow::Initial(std::string_view variable) const {
  const auto found = initial_.find(variable);
  return found == initial_.end() ? Value::kNone : found->second;
}

Value Dataflow::Final(std::string_view variable) const {
  const auto found = current_.find(variable);
  if (found == current_.end()) {
    Fail(ErrorCode::kNotFound, Quoted(variable), " is not computed");
  }
  if (found->second == Value::kNone) FailUnfed(variable);
  return found->second;
}

void Dataflow::Assign(const std::string& variable, Value value) {
  const bool is_free = !initial_.contains(variable) &&
                       !current_.contains(variable) && !program_.Has(variable);
  Bind(variable, value, is_free);
}

void Dataflow::set_origin(Origin origin) {
  name_base_ = origin.name.empty() ? "value" : origin.name;
  origin_ = std::move(origin);
}

Tensor Dataflow::Evaluate(Value value) {
  std::set<int> nodes;
  for (std::vector<Value> stack = {value}; !stack.empty();) {
    const Value next = stack.back();
    stack.pop_back();
    if (evaluated_.contains(next)) continue;
    const ValueInfo& source = info(next);
    if (source.source == Source::kPersistent) {
      Fail(ErrorCode::kUnsupported, "a shape depends on the elements of ",
           Quoted(source.name), ", which is persistent");
    } else if (source.source == Source::kInput) {
      deciding_inputs_.insert(source.name);
      evaluated_[next] = feeds_.at(source.name).Clone();
    } else if (nodes.insert(source.index).second) {
      const Node& node = nodes_[source.index];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.reads(i)) stack.push_back(node.inputs[i]);
      }
    }
  }
  for (int index : nodes) {
    const Node& node = nodes_[index];
    std::vector<Tensor> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.reads(i)) inputs[i] = evaluated_.at(node.inputs[i]);
    }
    try {
      auto output = node.outputs.begin();
      for (Tensor& tensor : RunPrimitive(*node.def, node.signature, inputs)) {
        evaluated_[*output++] = std::move(tensor);
      }
    } catch (...) {
      RethrowWithContext(Describe(*this, node));
    }
  }
  return evaluated_.at(value);
}

Program Dataflow::ToProgram() const {
  Program result;
  for (const Input& input : program_.inputs()) result.AddInput(input);
  for (const Persistent& persistent : program_.persistents()) {
    result.AddPersistent(persistent);
  }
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

const TensorType& Dataflow::type(Value value) const { return info(value).type; }

std::vector<Value> Dataflow::EmitPrimitive(const OpDef& def,
                                           std::vector<Value> inputs,
                                           Signature signature) {
  std::vector<Value> outputs;
  outputs.reserve(signature.outputs.size());
  for (const TensorType& type : signature.outputs) {
    outputs.push_back(AddValue(FreshName(name_base_, num_values()), type,
                               Source::kNode, static_cast<int>(nodes_.size())));
  }
  nodes_.push_back(
      {&def, std::move(inputs), outputs, std::move(signature), origin_});
  return outputs;
}

Value Dataflow::AddValue(std::string name, TensorType type, Source source,
                         int index) {
  values_.push_back({std::move(name), std::move(type), source, index});
  return static_cast<Value>(values_.size() - 1);
}

void Dataflow::AddOp(const Op& op,
                     const std::set<std::string_view>& last_writes) {
  origin_ = {op.name, op.device};
  name_base_ = op.outputs[0];
  const std::vector<Value> outputs =
      EmitOp(op, [this](const std::string& name) { return Final(name); });
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& variable = op.outputs[i];
    if (variable.empty()) continue;
    Bind(variable, outputs[i],
         last_writes.contains(variable) && !initial_.contains(variable));
  }
}

void Dataflow::Bind(const std::string& variable, Value value,
                    bool takes_plain_name) {
  current_[variable] = value;
  if (info(value).source != Source::kNode || !named_.insert(value).second) {
    return;
  }
  values_[static_cast<size_t>(value)].name =
      takes_plain_name ? variable
                       : FreshName(variable, static_cast<int>(value));
}

// No two values have one number, so only the program's names can be in the way.
std::string Dataflow::FreshName(std::string_view base, int number) const {
  std::string name = StrCat(base, '@', number);
  while (program_.Has(name)) name += '_';
  return name;
}

std::string Describe(const Dataflow& dataflow, const Dataflow::Node& node) {
  return ToString(Op{.type = node.def->type,
                     .inputs = {},
                     .outputs = Names(dataflow, node.outputs),
                     .name = node.origin.name});
}

}  // namespace weft
