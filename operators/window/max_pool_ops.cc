#include <array>
#include <limits>
#include <string>
#include <vector>

#include "weft/operators/common/rules.h"
#include "weft/operators/window/geometry.h"
#include "weft/operators/window/max_pool_kernels.h"
#include "weft/operators/window/window_ops.h"

namespace weft::operators {
namespace {

// Checks a pooling of `x`, and returns the type of its result.
TensorType ResultType(const Attributes& attributes, const TensorType& x) {
  CheckSupported(x.dtype, std::array{DataType::kFloat32});
  const Geometry geometry(attributes, x.shape,
                          attributes.GetInts("kernel_shape"));
  if (NumElements(geometry.input) > std::numeric_limits<int32_t>::max()) {
    Fail(ErrorCode::kUnsupported, "the images of ", x.shape,
         " are too large to pool");
  }
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    for (int64_t window = 0; window < geometry.output[axis]; ++window) {
      if (geometry.TapsOf(axis, window).count == 0) {
        Fail(ErrorCode::kInvalidArgument, "window ", window, " along axis ",
             axis + 2, " of ", x.shape, " holds only padding");
      }
    }
  }
  return {x.dtype, geometry.OutputShape(x.shape[0], x.shape[1])};
}

Types MaxPoolShape(const Signature& signature) {
  if (signature.outputs.size() > 1) {
    Fail(ErrorCode::kUnsupported, "the output Indices is not supported");
  }
  return {ResultType(signature.attributes, signature.inputs[0])};
}

Types MaxPoolGradShape(const Signature& signature) {
  const TensorType& x = signature.inputs[1];
  CheckType("dy", signature.inputs[0], ResultType(signature.attributes, x));
  return {x};
}

AxisLabels PlaneLabels(const Signature& signature) {
  const std::vector<int> planes = EachAxis(2);
  return {.inputs = std::vector(signature.inputs.size(), planes),
          .outputs = {planes}};
}

Values MaxPoolGradient(Rewriter& rewriter, const GradientCall& call) {
  return {rewriter.Emit("weft.MaxPoolGrad",
                        {call.output_gradients[0], call.inputs[0]},
                        call.attributes)};
}

}  // namespace

void RegisterMaxPoolOps(OpRegistry& ops) {
  // storage_order concerns only Indices.
  const std::vector<std::string> attributes = {
      "auto_pad", "ceil_mode",     "dilations", "kernel_shape",
      "pads",     "storage_order", "strides"};
  ops.Add({.type = "MaxPool",
           .summary = "The maximum of each window, over 1 to 3 spatial axes",
           .outputs = {1, 2},
           .attributes = attributes,
           .shape = MaxPoolShape,
           .labels = PlaneLabels,
           .gradient = MaxPoolGradient,
           .cpu = PrepareMaxPool});
  ops.Add({.type = "weft.MaxPoolGrad",
           .summary = "MaxPool's gradient, from dy and x",
           .inputs = {2},
           .attributes = attributes,
           .shape = MaxPoolGradShape,
           .labels = PlaneLabels,
           .cpu = PrepareMaxPoolGrad});
}

}  // namespace weft::operators
