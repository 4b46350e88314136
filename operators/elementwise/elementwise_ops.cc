#include "weft/operators/elementwise/elementwise_ops.h"

#include <algorithm>
#include <string>
#include <utility>

#include "weft/operators/common/rules.h"
#include "weft/operators/elementwise/functors.h"
#include "weft/operators/elementwise/kernels.h"
#include "weft/operators/sparse/sparse_rules.h"

namespace weft::operators {
namespace {

// Shape rules.

Shape BroadcastInputs(const Signature& signature) {
  Shape shape;
  for (const TensorType& input : signature.inputs) {
    shape = BroadcastShapes(shape, input.shape);
  }
  return shape;
}

Types SameTypeShape(const Signature& signature) {
  CheckSameDataType(signature.inputs);
  return {{signature.inputs[0].dtype, BroadcastInputs(signature)}};
}

Types NumbersShape(const Signature& signature) {
  CheckSupported(signature.inputs[0].dtype, kNumbers);
  return SameTypeShape(signature);
}

Types FloatsShape(const Signature& signature) {
  CheckSupported(signature.inputs[0].dtype, kFloats);
  return SameTypeShape(signature);
}

Types OrderShape(const Signature& signature) {
  return {{DataType::kBool, NumbersShape(signature)[0].shape}};
}

Types EqualShape(const Signature& signature) {
  return {{DataType::kBool, SameTypeShape(signature)[0].shape}};
}

Types NotShape(const Signature& signature) {
  const TensorType& x = signature.inputs[0];
  CheckType("the input", x, {DataType::kBool, x.shape});
  return {x};
}

Types WhereShape(const Signature& signature) {
  const TensorType& condition = signature.inputs[0];
  CheckType("the condition", condition, {DataType::kBool, condition.shape});
  CheckSameDataType(std::span(signature.inputs).subspan(1));
  return {{signature.inputs[1].dtype, BroadcastInputs(signature)}};
}

DataType CastTarget(const Signature& signature) {
  const int64_t code = signature.attributes.GetInt("to");
  if (const auto dtype = DataTypeFromOnnx(code)) return *dtype;
  Fail(ErrorCode::kUnsupported, "casting to ONNX's type ", code,
       " is not supported");
}

Types CastShape(const Signature& signature) {
  return {{CastTarget(signature), signature.inputs[0].shape}};
}

// Kernels.

template <typename Functor>
Kernel Unary(PrepareContext& context) {
  return DispatchNumbers(context.inputs[0].dtype, [&]<typename T>(T) {
    return PrepareMap<Functor, T>(context);
  });
}

template <typename Functor>
Kernel Binary(PrepareContext& context) {
  return DispatchNumbers(context.inputs[0].dtype, [&]<typename T>(T) {
    return PrepareMap<Functor, T, T>(context);
  });
}

template <typename Functor>
Kernel FloatUnary(PrepareContext& context) {
  return DispatchFloats(context.inputs[0].dtype, [&]<typename T>(T) {
    return PrepareTransform<Functor, T>(context);
  });
}

template <typename Functor>
Kernel FloatBinary(PrepareContext& context) {
  return DispatchFloats(context.inputs[0].dtype, [&]<typename T>(T) {
    return PrepareMap<Functor, T, T>(context);
  });
}

Kernel PrepareDiv(PrepareContext& context) {
  Kernel divide = Binary<functors::Div>(context);
  const TensorType& divisor = context.inputs[1];
  if (IsFloat(divisor.dtype)) return divide;
  return Dispatch<int32_t, int64_t>(divisor.dtype, [&]<typename T>(T) {
    return Kernel([divide, count = divisor.size()](const KernelContext& run) {
      if (std::count(run.input<T>(1), run.input<T>(1) + count, 0) > 0) {
        Fail(ErrorCode::kInvalidArgument, "integer division by zero");
      }
      divide(run);
    });
  });
}

Kernel PrepareEqual(PrepareContext& context) {
  return DispatchAll(context.inputs[0].dtype, [&]<typename T>(T) {
    return PrepareMap<functors::Equal, T, T>(context);
  });
}

Kernel PrepareWhere(PrepareContext& context) {
  return DispatchAll(context.inputs[1].dtype, [&]<typename T>(T) {
    return PrepareMap<functors::Where, bool, T, T>(context);
  });
}

Kernel PrepareCast(PrepareContext& context) {
  return DispatchAll(context.inputs[0].dtype, [&]<typename From>(From) {
    return DispatchAll(context.outputs[0].dtype, [&]<typename To>(To) {
      return PrepareMap<functors::Cast<To>, From>(context);
    });
  });
}

// Derivatives. Each returns the gradient of one input, in the output's shape.

struct Backward {
  Value operator()(std::string_view type, Values inputs) const {
    return rewriter.Emit(type, std::move(inputs));
  }
  Value Scalar(double value) const {
    return rewriter.Scalar(rewriter.dtype(dy), value);
  }

  Rewriter& rewriter;
  const Values& x;
  Value y;
  Value dy;
  size_t input;
};

using Derivative = Value (*)(const Backward&);

Value DAdd(const Backward& op) { return op.dy; }
Value DNeg(const Backward& op) { return op("Neg", {op.dy}); }
Value DSub(const Backward& op) { return op.input == 0 ? op.dy : DNeg(op); }
Value DMul(const Backward& op) {
  return op("Mul", {op.dy, op.x[1 - op.input]});
}
Value DExp(const Backward& op) { return op("Mul", {op.dy, op.y}); }
Value DLog(const Backward& op) { return op("Div", {op.dy, op.x[0]}); }
Value DTanh(const Backward& op) { return op("weft.TanhGrad", {op.dy, op.y}); }
Value DRelu(const Backward& op) { return op("weft.ReluGrad", {op.dy, op.y}); }

Value DDiv(const Backward& op) {
  const Value da = op("Div", {op.dy, op.x[1]});
  return op.input == 0 ? da : op("Neg", {op("Mul", {da, op.y})});
}

Value DSqrt(const Backward& op) {
  return op("Div", {op.dy, op("Add", {op.y, op.y})});
}

Value DSigmoid(const Backward& op) {
  const Value slope = op("Mul", {op.y, op("Sub", {op.Scalar(1), op.y})});
  return op("Mul", {op.dy, slope});
}

// Inputs that tie share the gradient, as in PyTorch.
Value DExtreme(const Backward& op, std::string_view loses) {
  const Value own = op.x[op.input];
  const Value other = op.x[1 - op.input];
  const Value share = op("Where", {op("Equal", {own, other}),
                                   op("Mul", {op.dy, op.Scalar(0.5)}), op.dy});
  return op("Where", {op(loses, {own, other}), op.Scalar(0), share});
}
Value DMin(const Backward& op) { return DExtreme(op, "Greater"); }
Value DMax(const Backward& op) { return DExtreme(op, "Less"); }

Value DWhere(const Backward& op) {
  const Value zero = op.Scalar(0);
  return op.input == 1 ? op("Where", {op.x[0], op.dy, zero})
                       : op("Where", {op.x[0], zero, op.dy});
}

Value DCast(const Backward& op) {
  return CastTo(op.rewriter, op.dy, op.rewriter.dtype(op.x[0]));
}

// Definitions.

OpDef Elementwise(std::string type, std::string summary, int inputs,
                  Types (*shape)(const Signature&),
                  Kernel (*cpu)(PrepareContext&),
                  Derivative derivative = nullptr) {
  OpDef def{.type = std::move(type),
            .summary = std::move(summary),
            .inputs = {inputs},
            .shape = shape,
            .labels = ElementwiseLabels,
            .cpu = cpu};
  for (int i = 0; i < inputs; ++i) def.in_place.emplace_back(i, 0);
  if (derivative == nullptr) return def;

  def.gradient = [derivative](Rewriter& rewriter, const GradientCall& call) {
    Values gradients(call.inputs.size(), Value::kNone);
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Value input = call.inputs[i];
      if (!call.wanted[i] || !IsFloat(rewriter.dtype(input))) continue;
      const Value gradient = derivative({rewriter, call.inputs, call.outputs[0],
                                         call.output_gradients[0], i});
      gradients[i] = gradients.size() == 1
                         ? gradient
                         : Unbroadcast(rewriter, gradient, input);
    }
    return gradients;
  };
  return def;
}

OpDef Linear(OpDef def) {
  def.labels = [](const Signature& signature) {
    AxisLabels labels = ElementwiseLabels(signature);
    labels.linear = true;
    return labels;
  };
  return def;
}

OpDef AddOp() {
  OpDef def = Linear(Elementwise("Add", "a + b", 2, NumbersShape,
                                 Binary<functors::Add>, DAdd));
  def.on_sparse = AddOnSparse;
  return def;
}

OpDef MulOp() {
  OpDef def =
      Elementwise("Mul", "a * b", 2, NumbersShape, Binary<functors::Mul>, DMul);
  def.on_sparse = MulOnSparse;
  return def;
}

OpDef CastOp() {
  OpDef def = Elementwise("Cast", "Converts elements to another type", 1,
                          CastShape, PrepareCast, DCast);
  // The last two concern only 8-bit floats.
  def.attributes = {"to", "saturate", "round_mode"};
  def.is_view = [](const Signature& signature) {
    return CastTarget(signature) == signature.inputs[0].dtype;
  };
  return def;
}

// An op of any number of inputs that applies `pair` from left to right.
OpDef Folded(std::string type, std::string summary, std::string_view pair) {
  return {.type = std::move(type),
          .summary = std::move(summary),
          .inputs = {1, Arity::kAny},
          .lower = [pair](Rewriter& rewriter, const Call& call) -> Values {
            Value result = call.inputs[0];
            if (call.inputs.size() == 1)
              return {rewriter.Emit("Identity", {result})};
            for (size_t i = 1; i < call.inputs.size(); ++i) {
              result = rewriter.Emit(pair, {result, call.inputs[i]});
            }
            return {result};
          }};
}

}  // namespace

void RegisterElementwiseOps(OpRegistry& ops) {
  namespace f = functors;
  ops.Add(AddOp());
  ops.Add(Linear(
      Elementwise("Sub", "a - b", 2, NumbersShape, Binary<f::Sub>, DSub)));
  ops.Add(
      Linear(Elementwise("Neg", "-x", 1, NumbersShape, Unary<f::Neg>, DNeg)));
  ops.Add(MulOp());
  ops.Add(Elementwise("Div", "a / b; integers round toward zero", 2,
                      NumbersShape, PrepareDiv, DDiv));

  ops.Add(Folded("Min", "The least of any number of inputs", "weft.Min"));
  ops.Add(Folded("Max", "The greatest of any number of inputs", "weft.Max"));
  ops.Add(Elementwise("weft.Min", "The lesser of a and b", 2, NumbersShape,
                      Binary<f::Min>, DMin));
  ops.Add(Elementwise("weft.Max", "The greater of a and b", 2, NumbersShape,
                      Binary<f::Max>, DMax));

  ops.Add(Elementwise("Equal", "a == b", 2, EqualShape, PrepareEqual));
  ops.Add(Elementwise("Less", "a < b", 2, OrderShape, Binary<f::Less>));
  ops.Add(Elementwise("Greater", "a > b", 2, OrderShape, Binary<f::Greater>));
  ops.Add(Elementwise("Not", "Logical negation", 1, NotShape,
                      [](PrepareContext& context) {
                        return PrepareMap<f::Not, bool>(context);
                      }));
  ops.Add(Elementwise("Where", "a where the condition holds, else b", 3,
                      WhereShape, PrepareWhere, DWhere));
  ops.Add(CastOp());

  ops.Add(Elementwise("Sqrt", "Square root", 1, FloatsShape,
                      FloatUnary<f::Sqrt>, DSqrt));
  ops.Add(Elementwise("Exp", "Exponential", 1, FloatsShape, FloatUnary<f::Exp>,
                      DExp));
  ops.Add(Elementwise("Log", "Natural logarithm", 1, FloatsShape,
                      FloatUnary<f::Log>, DLog));
  ops.Add(Elementwise("Tanh", "Hyperbolic tangent", 1, FloatsShape,
                      FloatUnary<f::Tanh>, DTanh));
  ops.Add(Elementwise("Sigmoid", "1 / (1 + exp(-x))", 1, FloatsShape,
                      FloatUnary<f::Sigmoid>, DSigmoid));
  ops.Add(
      Elementwise("Relu", "max(x, 0)", 1, NumbersShape, Unary<f::Relu>, DRelu));
  ops.Add(Elementwise("weft.TanhGrad", "Tanh's gradient, from dy and y", 2,
                      FloatsShape, FloatBinary<f::TanhGrad>));
  ops.Add(Elementwise("weft.ReluGrad", "Relu's gradient, from dy and y", 2,
                      FloatsShape, FloatBinary<f::ReluGrad>));
}

}  // namespace weft::operators
