#include "weft/framework/core/dataflow.h"

#include <algorithm>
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

}  // namespace

Dataflow::Dataflow(const Program& program, const OpRegistry& ops,
                   const TensorMap& feeds, std::span<const std::string> roots,
                   Rows rows)
    : PrimitiveRewriter(ops), program_(program), rows_(rows) {
  ops.CheckKnows(program);
  CheckArguments(program, feeds, roots);

  for (int i = 0; i < std::ssize(program.inputs()); ++i) {
    const std::string& name = program.inputs()[i].name;
    const auto feed = feeds.find(name);
    initial_[name] =
        feed == feeds.end() ? Value::kNone : AddFeed(i, feed->second);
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

Dataflow::Parts Dataflow::PartsOf(Value value) const {
  if (const std::optional<SparseValue> sparse = AsSparse(value)) {
    return {{.height = type(value).shape[0]}, {sparse->values, sparse->rows}};
  }
  std::vector<Value> values = WithLengths(value);
  return {{.levels = static_cast<int>(values.size()) - 1}, std::move(values)};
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

const TensorType& Dataflow::type(Value value) const { return info(value).type; }

std::vector<Value> Dataflow::EmitPrimitive(const OpDef& def,
                                           std::vector<Value> inputs,
                                           Signature signature) {
  std::vector<Value> outputs = EmitOnRows(def, inputs, signature);
  if (!outputs.empty()) return outputs;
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

Value Dataflow::AddFeed(int input, const Tensor& feed) {
  const Tensor tensor = rows_ == Rows::kSparse ? feed : feed.ToDense();
  const Form form = FormOf(tensor);
  const std::vector<std::string> names =
      PartNames(program_, program_.inputs()[input].name, form);
  std::vector<Value> parts;
  for (const Tensor& part : ToParts(tensor)) {
    const std::string& name = names[parts.size()];
    feeds_[name] = part;
    parts.push_back(AddValue(name, part.type(), Source::kInput, input));
  }
  if (!form.height) {
    Nest(parts);
    return parts[0];
  }
  name_base_ = names[0];
  try {
    return Emit(SparseValue::kOp,
                {parts[1], parts[0], Ints(tensor.dense_type().shape)});
  } catch (...) {
    RethrowWithContext(StrCat("sparse feed ", Quoted(names[0])));
  }
}

std::optional<SparseValue> Dataflow::AsSparse(Value value) const {
  if (rows_ == Rows::kDense || info(value).source != Source::kNode) return {};
  const Node& node = nodes_[info(value).index];
  if (node.def->type != SparseValue::kOp) return {};
  return SparseValue{node.inputs[0], node.inputs[1], node.inputs[2]};
}

// Returns nothing if the op has to have its inputs dense.
std::vector<Value> Dataflow::EmitOnRows(const OpDef& def,
                                        const std::vector<Value>& inputs,
                                        const Signature& signature) {
  auto is_sparse = [this](Value input) { return AsSparse(input).has_value(); };
  if (!def.on_sparse || std::ranges::none_of(inputs, is_sparse)) return {};

  SparseCall call{signature, inputs, {}};
  for (Value input : inputs) call.sparse.push_back(AsSparse(input));
  std::vector<Value> outputs = def.on_sparse(*this, call);
  auto type_of = [this](Value output) { return type(output); };
  if (!outputs.empty() && !std::ranges::equal(outputs, signature.outputs,
                                              std::equal_to(), type_of)) {
    Fail(ErrorCode::kInvalidArgument, "the rule for sparse inputs of ",
         def.type, " changes the types of its outputs");
  }
  return outputs;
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

}  // namespace weft
