#include "weft/framework/core/rewriter.h"

#include <utility>

namespace weft {

Value Rewriter::Emit(std::string_view type, std::vector<Value> inputs,
                     Attributes attributes) {
  return EmitMany(type, std::move(inputs), std::move(attributes), 1)[0];
}

Value Rewriter::Constant(Tensor tensor) {
  return Emit("Constant", {}, {{"value", std::move(tensor)}});
}

Value Rewriter::Scalar(DataType dtype, double value) {
  return Constant(Tensor::Filled({dtype, {}}, value));
}

Value Rewriter::Ints(const std::vector<int64_t>& values) {
  return Constant(Tensor::Of({std::ssize(values)}, values));
}

Value Rewriter::ShapeOf(Value value) { return Emit("Shape", {value}); }

}  // namespace weft
