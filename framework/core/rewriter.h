// What lowerings and gradient rules write ops with.
//
// A Rewriter tells ranks and never sizes, so what a rule writes is right for
// every batch size. Where sizes matter, pass ShapeOf() to an op that takes a
// shape; planning folds it away.
//
// The Rewriter is weft's. It and its Values are lent to a rule for one call, on
// that call's thread.

#ifndef WEFT_FRAMEWORK_CORE_REWRITER_H_
#define WEFT_FRAMEWORK_CORE_REWRITER_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "weft/framework/core/attributes.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// A value that is written once. kNone is an optional input that was left out,
// or a gradient that does not exist.
enum class Value : int32_t { kNone = -1 };

class Rewriter {
 public:
  virtual ~Rewriter() = default;

  // Adds any registered op, and returns its outputs.
  virtual std::vector<Value> EmitMany(std::string_view type,
                                      std::vector<Value> inputs,
                                      Attributes attributes,
                                      int num_outputs) = 0;

  virtual DataType dtype(Value value) const = 0;
  virtual int rank(Value value) const = 0;

  // The elements of `value`, if it comes straight from a Constant op.
  virtual std::optional<Tensor> ConstantOf(Value value) = 0;

  // For a ragged value, the int64 length of each sequence of its last level;
  // those are ragged in turn if there are more levels. Otherwise kNone.
  virtual Value Lengths(Value value) = 0;

  Value Emit(std::string_view type, std::vector<Value> inputs,
             Attributes attributes = {});

  Value Constant(Tensor tensor);
  Value Scalar(DataType dtype, double value);
  Value Ints(const std::vector<int64_t>& values);
  Value ShapeOf(Value value);
};

// An op for a lowering to replace.
struct Call {
  // kNone for one that was left out.
  Value input(size_t i) const {
    return i < inputs.size() ? inputs[i] : Value::kNone;
  }

  std::vector<Value> inputs;
  Attributes attributes;
  int num_outputs = 1;
};

// A primitive for a gradient rule to go back through.
struct GradientCall {
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  Attributes attributes;

  // By output; kNone where the loss does not depend on it, but never for all.
  std::vector<Value> output_gradients;

  // By input. A rule may return kNone for the others.
  std::vector<bool> wanted;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_REWRITER_H_
