#include "weft/operators/common/rules.h"

#include <algorithm>
#include <numeric>

#include "weft/platform/error.h"

namespace weft::operators {

void CheckSupported(DataType dtype, std::span<const DataType> supported) {
  if (std::ranges::find(supported, dtype) == supported.end()) {
    Fail(ErrorCode::kUnsupported, "type ", dtype, " is not supported; use ",
         Join(supported, " or "));
  }
}

void CheckSameDataType(std::span<const TensorType> inputs) {
  for (const TensorType& input : inputs) {
    if (input.dtype != inputs[0].dtype) {
      Fail(ErrorCode::kInvalidArgument, "inputs ", inputs[0], " and ", input,
           " must have the same element type");
    }
  }
}

void CheckType(std::string_view name, const TensorType& actual,
               const TensorType& expected) {
  if (actual != expected) {
    Fail(ErrorCode::kInvalidArgument, name, " must be ", expected, ", not ",
         actual);
  }
}

bool GetFlag(const Attributes& attributes, std::string_view name,
             bool fallback) {
  const int64_t value = attributes.GetInt(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) {
    Fail(ErrorCode::kInvalidArgument, name, " must be 0 or 1, not ", value);
  }
  return value == 1;
}

std::vector<int64_t> ConstantInts(const Signature& signature, int input,
                                  std::string_view name) {
  const Tensor& tensor = signature.constants[input];
  if (tensor.dtype() != DataType::kInt64 || tensor.type().rank() > 1) {
    Fail(ErrorCode::kInvalidArgument, name, " must be a list of int64, not ",
         tensor.type());
  }
  const std::span<const int64_t> elements = tensor.elements<int64_t>();
  return {elements.begin(), elements.end()};
}

int ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    Fail(ErrorCode::kInvalidArgument, "axis ", axis,
         " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<bool> ResolveAxes(std::span<const int64_t> axes, int rank) {
  std::vector<bool> named(rank);
  for (const int64_t axis : axes) {
    const int resolved = ResolveAxis(axis, rank);
    if (named[resolved]) {
      Fail(ErrorCode::kInvalidArgument, "axes ", axes, " name axis ", resolved,
           " twice");
    }
    named[resolved] = true;
  }
  return named;
}

std::vector<int> EachAxis(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Value AllAxes(Rewriter& rewriter, Value value) {
  const std::vector<int> axes = EachAxis(rewriter.rank(value));
  return rewriter.Ints({axes.begin(), axes.end()});
}

Value CastTo(Rewriter& rewriter, Value value, DataType dtype) {
  if (rewriter.dtype(value) == dtype) return value;
  return rewriter.Emit("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
}

Value Unbroadcast(Rewriter& rewriter, Value gradient, Value input) {
  if (rewriter.rank(gradient) == 0) return gradient;
  return rewriter.Emit("weft.SumToShape", {gradient, rewriter.ShapeOf(input)});
}

}  // namespace weft::operators
