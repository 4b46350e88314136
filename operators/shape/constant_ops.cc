#include <algorithm>
#include <string>
#include <vector>

#include "weft/operators/common/kernels.h"
#include "weft/operators/common/rules.h"
#include "weft/operators/shape/shape_ops.h"

namespace weft::operators {
namespace {

Tensor ConstantValue(const Signature& signature) {
  const Attributes& attributes = signature.attributes;
  if (attributes.entries().size() != 1) {
    Fail(ErrorCode::kInvalidArgument,
         "exactly one attribute must hold the value, not ",
         attributes.entries().size());
  }
  const std::string& name = attributes.entries().begin()->first;
  if (name == "value_int")
    return Tensor::Of<int64_t>({}, {attributes.GetInt(name)});
  if (name == "value_float") {
    return Tensor::Filled({DataType::kFloat32, {}}, attributes.GetFloat(name));
  }
  if (name == "value_ints") {
    const std::vector<int64_t> values = attributes.GetInts(name);
    return Tensor::Of({std::ssize(values)}, values);
  }
  if (name == "value_floats") {
    const std::vector<double> values = attributes.GetFloats(name);
    return Tensor::Of<float>({std::ssize(values)},
                             {values.begin(), values.end()});
  }
  return attributes.GetTensor(name);
}

Tensor ShapeValue(const Signature& signature) {
  const Shape& shape = signature.inputs[0].shape;
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = signature.attributes.GetInt(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  return Tensor::Of({end - start},
                    Shape(shape.begin() + start, shape.begin() + end));
}

Tensor SizeValue(const Signature& signature) {
  return Tensor::Of<int64_t>({}, {signature.inputs[0].size()});
}

}  // namespace

void RegisterConstantOps(OpRegistry& ops) {
  ops.Add(KnownWhilePlanning({.type = "Constant",
                              .summary = "The value of its attribute",
                              .inputs = {0},
                              .attributes = {"value", "value_int", "value_ints",
                                             "value_float", "value_floats"}},
                             ConstantValue));
  ops.Add(KnownWhilePlanning(
      {.type = "Shape",
       .summary = "The sizes of the axes, over the whole batch",
       .attributes = {"start", "end"},
       .uses = {InputUse::kType}},
      ShapeValue));
  ops.Add(KnownWhilePlanning(
      {.type = "Size",
       .summary = "The number of elements, over the whole batch",
       .uses = {InputUse::kType}},
      SizeValue));
}

}  // namespace weft::operators
