#include "weft/framework/core/primitive_rewriter.h"

#include <algorithm>
#include <utility>

#include "weft/framework/core/op_form.h"

namespace weft {
namespace {

void CheckOutputCount(const OpDef& def, size_t returned, int asked) {
  if (std::cmp_less(returned, asked)) {
    Fail(ErrorCode::kUnsupported, def.type, " gives ", returned, " of the ",
         asked, " outputs asked for");
  }
}

int RowLabel(const std::vector<std::vector<int>>& labels, size_t i) {
  return i < labels.size() && !labels[i].empty() ? labels[i][0]
                                                 : AxisLabels::kWhole;
}

bool SharesRows(const OpDef& def, const Signature& signature, size_t input,
                size_t output) {
  const Shape& shape = signature.outputs[output].shape;
  if (shape.empty() || shape[0] != signature.inputs[input].shape[0])
    return false;
  if (IsView(def, signature)) return input == 0;
  if (!def.labels) return false;
  const AxisLabels labels = def.labels(signature);
  const int label = RowLabel(labels.inputs, input);
  return label != AxisLabels::kWhole &&
         label == RowLabel(labels.outputs, output);
}

}  // namespace

std::vector<Value> PrimitiveRewriter::EmitMany(std::string_view type,
                                               std::vector<Value> inputs,
                                               Attributes attributes,
                                               int num_outputs) {
  const OpDef* def = ops_.Find(type);
  if (def == nullptr) {
    Fail(ErrorCode::kUnsupported, "unsupported op: ", Quoted(type));
  }
  while (!inputs.empty() && inputs.back() == Value::kNone) inputs.pop_back();
  Call call{std::move(inputs), std::move(attributes), num_outputs};
  CheckCall(*def, call);
  return def->takes_narrow_types ? EmitCall(*def, std::move(call))
                                 : EmitWidened(*def, std::move(call));
}

// This comes before lowering, so an op rounds its result only once.
std::vector<Value> PrimitiveRewriter::EmitWidened(const OpDef& def, Call call) {
  // For each wide type, the type of the first input that widens to it.
  std::map<DataType, DataType> originals;
  for (Value& input : call.inputs) {
    if (input == Value::kNone) continue;
    const DataType original = dtype(input);
    originals.emplace(Widened(original), original);
    input = Cast(input, Widened(original));
  }
  std::vector<Value> outputs = EmitCall(def, std::move(call));
  for (Value& output : outputs) {
    const auto original = originals.find(dtype(output));
    if (original != originals.end()) output = Cast(output, original->second);
  }
  return outputs;
}

Value PrimitiveRewriter::Cast(Value value, DataType to) {
  if (dtype(value) == to) return value;
  return Emit("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
}

std::vector<Value> PrimitiveRewriter::EmitCall(const OpDef& def, Call call) {
  const int num_outputs = call.num_outputs;
  if (def.lower) {
    std::vector<Value> outputs = def.lower(*this, call);
    std::erase(outputs, Value::kNone);
    CheckOutputCount(def, outputs.size(), num_outputs);
    outputs.resize(num_outputs);
    return outputs;
  }

  Signature signature;
  signature.attributes = std::move(call.attributes);
  signature.constants.resize(call.inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    signature.inputs.push_back(type(call.inputs[i]));
    if (def.use(i) == InputUse::kConstant) {
      signature.constants[i] = Evaluate(call.inputs[i]);
    }
  }
  signature.outputs.resize(num_outputs);
  signature.outputs = def.shape(signature);
  CheckOutputCount(def, signature.outputs.size(), num_outputs);
  signature.outputs.resize(num_outputs);
  for (const TensorType& output : signature.outputs) NumElements(output.shape);

  const std::vector<Value> lengths =
      InheritedLengths(def, call.inputs, signature);
  std::vector<Value> outputs =
      EmitPrimitive(def, std::move(call.inputs), std::move(signature));
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] != Value::kNone) lengths_[outputs[i]] = lengths[i];
  }
  if (def.type == "Constant") constants_.insert(outputs[0]);
  return outputs;
}

std::optional<Tensor> PrimitiveRewriter::ConstantOf(Value value) {
  if (!constants_.contains(value)) return std::nullopt;
  return Evaluate(value);
}

Value PrimitiveRewriter::Lengths(Value value) {
  const auto found = lengths_.find(value);
  return found == lengths_.end() ? Value::kNone : found->second;
}

std::vector<Value> PrimitiveRewriter::WithLengths(Value value) const {
  std::vector<Value> parts = {value};
  while (lengths_.contains(parts.back())) {
    parts.push_back(lengths_.at(parts.back()));
  }
  return parts;
}

void PrimitiveRewriter::Nest(std::span<const Value> parts) {
  for (size_t i = 1; i < parts.size(); ++i) lengths_[parts[i - 1]] = parts[i];
}

// An output is ragged like the first ragged input whose rows are its rows.
std::vector<Value> PrimitiveRewriter::InheritedLengths(
    const OpDef& def, const std::vector<Value>& inputs,
    const Signature& signature) const {
  std::vector<Value> inherited;
  for (size_t i = inputs.size(); i-- > 0;) {
    const auto found = lengths_.find(inputs[i]);
    if (found == lengths_.end() || def.use(i) != InputUse::kData) continue;
    inherited.resize(signature.outputs.size(), Value::kNone);
    for (size_t j = 0; j < inherited.size(); ++j) {
      if (SharesRows(def, signature, i, j)) inherited[j] = found->second;
    }
  }
  return inherited;
}

std::vector<Value> PrimitiveRewriter::EmitOp(
    const Op& op, FunctionRef<Value(const std::string&)> read) {
  try {
    std::vector<Value> inputs;
    inputs.reserve(op.inputs.size());
    for (const std::string& name : op.inputs) {
      inputs.push_back(name.empty() ? Value::kNone : read(name));
    }
    return EmitMany(op.type, std::move(inputs), op.attributes,
                    CountOutputs(op));
  } catch (...) {
    RethrowWithContext(ToString(op));
  }
}

bool IsView(const OpDef& def, const Signature& signature) {
  return def.is_view && def.is_view(signature);
}

std::vector<Tensor> RunPrimitive(const OpDef& def, const Signature& signature,
                                 std::span<const Tensor> inputs) {
  if (IsView(def, signature)) {
    return {inputs[0].Clone().Reshaped(signature.outputs[0].shape)};
  }
  std::vector<Tensor> outputs;
  std::vector<void*> output_data;
  bool all_empty = true;
  for (const TensorType& type : signature.outputs) {
    output_data.push_back(outputs.emplace_back(type).data());
    all_empty = all_empty && type.size() == 0;
  }
  if (all_empty) return outputs;

  if (!def.cpu) Fail(ErrorCode::kUnsupported, def.type, " has no CPU kernel");
  PrepareContext prepare{signature, signature.inputs, signature.outputs};
  const Kernel kernel = def.cpu(prepare);

  std::vector<const void*> input_data(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (def.use(i) == InputUse::kData) input_data[i] = inputs[i].data();
  }
  Tensor scratch(
      {DataType::kUint8, {static_cast<int64_t>(prepare.scratch_bytes)}});
  ThreadPool pool(1);
  kernel({input_data, output_data, scratch.data(), &pool});
  return outputs;
}

}  // namespace weft
