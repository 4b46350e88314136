// The framework's own op, snake(x) = x + sin(x)^2: a shape rule, a layout rule,
// a gradient rule and a kernel.

#include <cmath>
#include <vector>

#include "tiny.h"

namespace tiny {
namespace {

std::vector<weft::TensorType> Shape(const weft::Signature& op) {
  if (op.inputs[0].dtype != weft::DataType::kFloat32) {
    weft::Fail(weft::ErrorCode::kInvalidArgument, "it takes float32, not ",
               op.inputs[0]);
  }
  return {op.inputs[0]};
}

// snake'(x) = 1 + sin(2x), written in ops that weft has.
std::vector<weft::Value> Gradient(weft::Rewriter& ops,
                                  const weft::GradientCall& call) {
  const weft::Value x = call.inputs[0];
  const weft::Value sine = ops.Emit("Sin", {ops.Emit("Add", {x, x})});
  const weft::Value slope =
      ops.Emit("Add", {ops.Scalar(ops.dtype(x), 1), sine});
  return {ops.Emit("Mul", {call.output_gradients[0], slope})};
}

// Called once for each device, with the shape of that device's rows.
weft::Kernel Prepare(weft::PrepareContext& prepare) {
  return [size = prepare.outputs[0].size()](const weft::KernelContext& run) {
    const auto* x = run.input<float>(0);
    auto* y = run.output<float>(0);
    for (int64_t i = 0; i < size; ++i)
      y[i] = x[i] + std::sin(x[i]) * std::sin(x[i]);
  };
}

}  // namespace

weft::OpRegistry Ops() {
  weft::OpRegistry ops = weft::BuiltinOps();
  ops.Add({.type = "tiny.Snake",
           .shape = Shape,
           .labels = weft::ElementwiseLabels,
           .gradient = Gradient,
           .cpu = Prepare});
  return ops;
}

}  // namespace tiny
