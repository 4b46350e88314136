#include "weft/tests/operators/harness.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <utility>

#include "weft/framework/core/dataflow.h"
#include "weft/framework/core/interpreter.h"
#include "weft/operators/builtin_ops.h"
#include "weft/tests/support/testing.h"

namespace weft::operators {
namespace {

// A program of one op, from x0, x1, ... to y0, y1, ...
struct OneOp {
  explicit OneOp(const Case& c) {
    Op op{.type = c.type, .attributes = c.attributes};
    for (const Tensor& input : c.inputs) {
      const std::string& name =
          op.inputs.emplace_back(StrCat("x", feeds.size()));
      program.AddInput(
          {name, input.dtype(), {input.shape().begin(), input.shape().end()}});
      feeds[name] = input;
    }
    for (int i = 0; i < c.outputs; ++i) op.outputs.push_back(StrCat("y", i));
    program.AddOp(op);
    for (const std::string& name : op.outputs) program.AddOutput(name);
  }

  Dataflow Lower() const { return {program, Ops(), feeds, program.outputs()}; }

  Program program;
  TensorMap feeds;
};

// The floats that depend on `values`, and those themselves.
std::set<Value> Dependents(const Dataflow& dataflow, std::set<Value> values) {
  for (const Dataflow::Node& node : dataflow.nodes()) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.def->use(i) == InputUse::kData &&
          values.contains(node.inputs[i]) &&
          IsFloat(dataflow.dtype(node.outputs[0]))) {
        values.insert(node.outputs[0]);
      }
    }
  }
  return values;
}

}  // namespace

std::string ToString(const Case& op) {
  std::vector<std::string> parts;
  for (const Tensor& input : op.inputs) parts.push_back(ToString(input.type()));
  for (const auto& [name, value] : op.attributes.entries())
    parts.push_back(name);
  return StrCat(op.type, "(", Join(parts), ")");
}

const OpRegistry& Ops() {
  static const OpRegistry kOps = BuiltinOps();
  return kOps;
}

Tensor F32(Shape shape, const std::vector<float>& elements) {
  return Tensor::Of(std::move(shape), elements);
}
Tensor I64(Shape shape, const List& elements) {
  return Tensor::Of(std::move(shape), elements);
}
Tensor Bools(Shape shape, const std::vector<bool>& elements) {
  return Tensor::Of(std::move(shape), elements);
}
Tensor Ints(const List& elements) {
  return I64({std::ssize(elements)}, elements);
}
Tensor Zeros(Shape shape) {
  return Tensor::Filled({DataType::kFloat32, std::move(shape)}, 0);
}

Tensors ApplyAll(const Case& op) {
  const OneOp one(op);
  Scope scope;
  return Interpret(one.program, Ops(), scope, one.feeds);
}

Tensor Apply(const Case& op) { return ApplyAll(op)[0]; }

void ExpectInvalid(const Case& op, const std::string& message) {
  EXPECT_THAT([&] { Apply(op); },
              ThrowsError(ErrorCode::kInvalidArgument, message))
      << ToString(op);
}

void ExpectUnsupported(const Case& op, const std::string& message) {
  EXPECT_THAT([&] { Apply(op); }, ThrowsError(ErrorCode::kUnsupported, message))
      << ToString(op);
}

void ExpectResult(const Case& op, const Tensor& expected, double tolerance) {
  EXPECT_THAT(Apply(op), TensorNear(expected, tolerance)) << ToString(op);
}

Tensors Gradients(const Case& op, const Tensor& dy,
                  const std::vector<int>& wanted) {
  const OneOp one(op);
  Dataflow dataflow = one.Lower();
  const auto input = [&](int i) { return dataflow.Initial(StrCat("x", i)); };
  std::set<Value> active;
  for (const int i : wanted) active.insert(input(i));
  active = Dependents(dataflow, active);

  std::vector<Dataflow::Node> nodes = dataflow.nodes();
  std::ranges::reverse(nodes);
  std::map<Value, Value> gradients = {
      {dataflow.Final("y0"), dataflow.Constant(dy)}};
  for (const Dataflow::Node& node : nodes) {
    if (!gradients.contains(node.outputs[0])) continue;
    GradientCall call{node.inputs,
                      node.outputs,
                      node.signature.attributes,
                      {gradients[node.outputs[0]]}};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      call.wanted.push_back(node.def->use(i) == InputUse::kData &&
                            active.contains(node.inputs[i]));
    }
    const std::vector<Value> terms = node.def->gradient(dataflow, call);
    for (size_t i = 0; i < terms.size(); ++i) {
      if (!call.wanted[i]) continue;
      const auto [sum, is_first] =
          gradients.try_emplace(node.inputs[i], terms[i]);
      if (!is_first)
        sum->second = dataflow.Emit("Add", {sum->second, terms[i]});
    }
  }

  Tensors results;
  for (const int i : wanted)
    results.push_back(dataflow.Evaluate(gradients.at(input(i))));
  return results;
}

Signature SignatureOf(const Case& op) {
  return OneOp(op).Lower().nodes().back().signature;
}

void RunKernel(const OpDef& def, const Signature& signature,
               const Tensors& inputs, Tensors& outputs, int threads) {
  if (std::ranges::all_of(outputs,
                          [](const Tensor& y) { return y.size() == 0; }))
    return;
  PrepareContext context{.signature = signature, .threads = threads};
  std::vector<const void*> input_data;
  for (const Tensor& input : inputs) {
    const bool is_data = def.use(input_data.size()) == InputUse::kData;
    input_data.push_back(is_data && input.size() > 0 ? input.data() : nullptr);
    context.inputs.push_back(input.type());
  }
  std::vector<void*> output_data;
  for (Tensor& output : outputs) {
    output_data.push_back(output.data());
    context.outputs.push_back(output.type());
  }
  const Kernel kernel = def.cpu(context);
  Tensor scratch = Garbage(
      {DataType::kUint8, {static_cast<int64_t>(context.scratch_bytes)}});
  ThreadPool pool(threads);
  kernel({input_data, output_data, scratch.data(), &pool});
}

Tensor Garbage(TensorType type) {
  Tensor tensor(std::move(type));
  std::fill_n(static_cast<std::byte*>(tensor.data()), tensor.bytes(),
              std::byte{0xff});
  return tensor;
}

Tensors GarbageOutputs(const Signature& signature) {
  Tensors outputs;
  for (const TensorType& type : signature.outputs)
    outputs.push_back(Garbage(type));
  return outputs;
}

}  // namespace weft::operators
