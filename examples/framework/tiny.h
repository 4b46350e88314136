// "tiny", a miniature framework with weft as its executor. Users write formulas
// on Vars, and each operation adds an op to a weft::Program.

#ifndef WEFT_EXAMPLES_FRAMEWORK_TINY_H_
#define WEFT_EXAMPLES_FRAMEWORK_TINY_H_

#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "weft/weft.h"

namespace tiny {

// weft's ops, and tiny.Snake; see snake.cc.
weft::OpRegistry Ops();

struct Var {
  weft::Program* program;
  std::string name;
};

inline Var Apply(const std::string& type, const std::vector<Var>& inputs,
                 weft::Attributes attributes = {}) {
  weft::Program& program = *inputs[0].program;
  weft::Op op{type, {}, {program.UnusedName(type)}, std::move(attributes)};
  for (const Var& input : inputs) op.inputs.push_back(input.name);
  program.AddOp(op);
  return {&program, op.outputs[0]};
}

inline Var operator+(const Var& a, const Var& b) {
  return Apply("Add", {a, b});
}
inline Var operator-(const Var& a, const Var& b) {
  return Apply("Sub", {a, b});
}
inline Var operator*(const Var& a, const Var& b) {
  return Apply("Mul", {a, b});
}
inline Var Mean(const Var& x) {
  return Apply("ReduceMean", {x}, {{"keepdims", 0}});
}
inline Var Snake(const Var& x) { return Apply("tiny.Snake", {x}); }

class Model {
 public:
  Var Input(const std::string& name, int64_t width) {
    program_.AddInput({name, weft::DataType::kFloat32, {"batch", width}});
    return {&program_, name};
  }

  Var Linear(const Var& x, int64_t inputs, int64_t outputs) {
    const Var product = Apply("MatMul", {x, Parameter({inputs, outputs})});
    return product + Parameter({outputs});
  }

  // A program that computes `result`.
  weft::Program Computing(const Var& result) const {
    weft::Program program = program_;
    program.AddOutput(result.name);
    return program;
  }

  // One that also takes a step of Adam towards a lower `loss`.
  weft::Program Minimizing(const Var& loss,
                           const weft::TensorMap& example) const {
    weft::Program program = Computing(loss);
    const std::vector<weft::Gradient> gradients =
        weft::AddGradients(program, Ops(), example, loss.name, parameters_);
    weft::AddOptimizer(program, gradients, {.learning_rate = 0.02});
    return program;
  }

 private:
  Var Parameter(const weft::Shape& shape) {
    weft::Tensor initial({weft::DataType::kFloat32, shape});
    std::uniform_real_distribution<float> uniform(-0.5, 0.5);
    for (float& value : initial.elements<float>()) value = uniform(random_);
    parameters_.push_back(program_.UnusedName("parameter"));
    program_.AddPersistent({parameters_.back(), initial});
    return {&program_, parameters_.back()};
  }

  weft::Program program_;
  std::vector<std::string> parameters_;
  std::mt19937 random_{1};
};

}  // namespace tiny

#endif  // WEFT_EXAMPLES_FRAMEWORK_TINY_H_
