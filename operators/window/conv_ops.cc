#include <array>
#include <string>
#include <vector>

#include "weft/operators/common/rules.h"
#include "weft/operators/window/conv_kernels.h"
#include "weft/operators/window/geometry.h"
#include "weft/operators/window/window_ops.h"

namespace weft::operators {
namespace {

// Checks a convolution of `x` by `w`, and returns the type of its result.
TensorType ResultType(const Signature& signature, const TensorType& x,
                      const TensorType& w) {
  CheckSameDataType(signature.inputs);
  CheckSupported(x.dtype, std::array{DataType::kFloat32});
  const int64_t groups = signature.attributes.GetInt("group", 1);
  const auto refuse = [&](ErrorCode code, const auto&... reason) {
    Fail(code, "cannot convolve ", x.shape, " by weights ", w.shape, ": ",
         reason...);
  };
  if (x.rank() != w.rank() || x.rank() < 3) {
    refuse(ErrorCode::kInvalidArgument,
           "they must have one rank, of 3 or more");
  }
  if (groups < 1 || w.shape[0] % groups != 0 || x.shape[1] % groups != 0 ||
      x.shape[1] / groups != w.shape[1]) {
    refuse(ErrorCode::kInvalidArgument,
           "the channels do not fit group = ", groups);
  }
  const Shape kernel(w.shape.begin() + 2, w.shape.end());
  if (const Shape given = signature.attributes.GetInts("kernel_shape", kernel);
      given != kernel) {
    refuse(ErrorCode::kInvalidArgument, "kernel_shape is ", given);
  }
  const Geometry geometry(signature.attributes, x.shape, kernel);
  if (w.size() == 0) refuse(ErrorCode::kUnsupported, "there are no channels");
  return {x.dtype, geometry.OutputShape(x.shape[0], w.shape[0])};
}

TensorType BiasType(const TensorType& w) { return {w.dtype, {w.shape[0]}}; }

Types ConvShape(const Signature& signature) {
  const Types& inputs = signature.inputs;
  const TensorType y = ResultType(signature, inputs[0], inputs[1]);
  if (inputs.size() > 2) CheckType("the bias", inputs[2], BiasType(inputs[1]));
  return {y};
}

Types GradInputShape(const Signature& signature) {
  const Types& inputs = signature.inputs;
  CheckType("dy", inputs[0], ResultType(signature, inputs[2], inputs[1]));
  return {inputs[2]};
}

Types GradWeightsShape(const Signature& signature) {
  const Types& inputs = signature.inputs;
  CheckType("dy", inputs[1], ResultType(signature, inputs[0], inputs[2]));
  return {inputs[2], BiasType(inputs[2])};
}

AxisLabels ImagesToImages(const Signature&) {
  return {.inputs = {{0}}, .outputs = {{0}}};
}

AxisLabels ImagesToWeights(const Signature&) { return {.inputs = {{0}, {0}}}; }

// Each element of y meets each weight of its filter once, in all three ops.
double Flops(const TensorType& y, const TensorType& w) {
  const int64_t filter = w.size() / w.shape[0];
  return 2 * static_cast<double>(y.size()) * static_cast<double>(filter);
}

Values ConvGradient(Rewriter& rewriter, const GradientCall& call) {
  const Value x = call.inputs[0];
  const Value w = call.inputs[1];
  const Value dy = call.output_gradients[0];
  const bool wants_bias = call.inputs.size() > 2 && call.wanted[2];
  Values gradients(call.inputs.size(), Value::kNone);
  if (call.wanted[0]) {
    gradients[0] =
        rewriter.Emit("weft.ConvGradInput", {dy, w, x}, call.attributes);
  }
  if (call.wanted[1]) {
    const Values results =
        rewriter.EmitMany("weft.ConvGradWeights", {x, dy, w}, call.attributes,
                          wants_bias ? 2 : 1);
    gradients[1] = results[0];
    if (wants_bias) gradients[2] = results[1];
  } else if (wants_bias) {
    std::vector<int64_t> axes = {0};
    for (int axis = 2; axis < rewriter.rank(dy); ++axis) axes.push_back(axis);
    gradients[2] = rewriter.Emit("weft.Sum", {dy, rewriter.Ints(axes)},
                                 {{"keepdims", int64_t{0}}});
  }
  return gradients;
}

}  // namespace

void RegisterConvOps(OpRegistry& ops) {
  const std::vector<std::string> attributes = {
      "auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"};
  const std::vector uses = {InputUse::kData, InputUse::kData, InputUse::kType};
  ops.Add(
      {.type = "Conv",
       .summary = "Convolution over 1 to 3 spatial axes",
       .inputs = {2, 3},
       .attributes = attributes,
       .shape = ConvShape,
       .labels = ImagesToImages,
       .gradient = ConvGradient,
       .flops =
           [](const Signature& s) { return Flops(s.outputs[0], s.inputs[1]); },
       .cpu = PrepareConv});
  ops.Add(
      {.type = "weft.ConvGradInput",
       .summary = "Conv's gradient for x, from dy and w",
       .inputs = {3},
       .attributes = attributes,
       .uses = uses,
       .shape = GradInputShape,
       .labels = ImagesToImages,
       .flops =
           [](const Signature& s) { return Flops(s.inputs[0], s.inputs[1]); },
       .cpu = PrepareConvGradInput});
  ops.Add(
      {.type = "weft.ConvGradWeights",
       .summary = "Conv's gradients for w and the bias, from x and dy",
       .inputs = {3},
       .outputs = {1, 2},
       .attributes = attributes,
       .uses = uses,
       .shape = GradWeightsShape,
       .labels = ImagesToWeights,
       .flops =
           [](const Signature& s) { return Flops(s.inputs[1], s.inputs[2]); },
       .cpu = PrepareConvGradWeights});
}

}  // namespace weft::operators
