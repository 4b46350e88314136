#include "weft/operators/reduce/reduce_ops.h"

#include <string>
#include <utility>
#include <vector>

#include "weft/operators/common/kernels.h"
#include "weft/operators/common/rules.h"
#include "weft/operators/reduce/sum_kernel.h"
#include "weft/operators/reduce/summed_axes.h"
#include "weft/operators/sparse/sparse_rules.h"

namespace weft::operators {
namespace {

bool KeepsDims(const Attributes& attributes) {
  return GetFlag(attributes, "keepdims", true);
}

// From an entry for each axis of a sum's input, those for its output. Summed
// axes are dropped, the leading ones first, until `rank` are left; the entries
// of the other summed axes become `summed_entry`.
template <typename T>
std::vector<T> AfterSum(const std::vector<T>& entries,
                        const std::vector<bool>& summed, size_t rank,
                        T summed_entry) {
  std::vector<T> result;
  size_t to_drop = entries.size() - rank;
  for (size_t axis = 0; axis < entries.size(); ++axis) {
    if (summed[axis] && to_drop > 0) {
      --to_drop;
    } else {
      result.push_back(summed[axis] ? summed_entry : entries[axis]);
    }
  }
  return result;
}

size_t SumRank(const Signature& signature) {
  const size_t rank = signature.inputs[0].shape.size();
  return KeepsDims(signature.attributes) ? rank
                                         : rank - signature.inputs[1].size();
}

size_t SumToShapeRank(const Signature& signature) {
  return signature.inputs[1].size();
}

// Completes a summing primitive, given its axes and the rank of its output.
OpDef Summing(OpDef def, std::vector<bool> (*axes)(const Signature&),
              size_t (*rank)(const Signature&)) {
  def.inputs = {2};
  def.uses = {InputUse::kData, InputUse::kConstant};
  def.shape = [=](const Signature& signature) -> Types {
    const TensorType& x = signature.inputs[0];
    CheckSupported(x.dtype, kNumbers);
    return {{x.dtype,
             AfterSum<int64_t>(x.shape, axes(signature), rank(signature), 1)}};
  };
  def.is_view = [](const Signature& signature) {
    return signature.inputs[0].size() == signature.outputs[0].size();
  };
  def.labels = [=](const Signature& signature) -> AxisLabels {
    const std::vector<int> labels = EachAxis(signature.inputs[0].rank());
    return {.inputs = {labels},
            .outputs = {AfterSum(labels, axes(signature), rank(signature),
                                 AxisLabels::kWhole)},
            .linear = true};
  };
  def.cpu = [=](PrepareContext& context) {
    return PrepareSum(context, axes(context.signature));
  };
  return def;
}

Values SumGradient(Rewriter& rewriter, const GradientCall& call) {
  Value dy = call.output_gradients[0];
  if (!KeepsDims(call.attributes)) {
    dy = rewriter.Emit("Unsqueeze", {dy, call.inputs[1]});
  }
  return {rewriter.Emit("Expand", {dy, rewriter.ShapeOf(call.inputs[0])})};
}

Values SumToShapeGradient(Rewriter& rewriter, const GradientCall& call) {
  return {rewriter.Emit(
      "Expand", {call.output_gradients[0], rewriter.ShapeOf(call.inputs[0])})};
}

// To ONNX's reductions, an empty list of axes means all of them. A lowering
// cannot see the length of a list, so this op looks when the plan is made.
Tensor AxesOrAll(const Signature& signature) {
  std::vector<int64_t> axes = ConstantInts(signature, 1, "axes");
  if (axes.empty()) {
    const std::vector<int> all = EachAxis(signature.inputs[0].rank());
    axes.assign(all.begin(), all.end());
  }
  return Tensor::Of({std::ssize(axes)}, axes);
}

// Sums `terms` over the axes that a reduction names.
Value SumTerms(Rewriter& rewriter, const Call& call, Value terms) {
  const bool empty_means_none =
      GetFlag(call.attributes, "noop_with_empty_axes");
  Value axes = call.input(1);
  if (axes == Value::kNone) {
    axes = empty_means_none ? rewriter.Ints({}) : AllAxes(rewriter, terms);
  } else if (!empty_means_none) {
    axes = rewriter.Emit("weft.AxesOrAll", {terms, axes});
  }
  return rewriter.Emit("weft.Sum", {terms, axes},
                       {{"keepdims", call.attributes.GetInt("keepdims", 1)}});
}

Values LowerReduceSum(Rewriter& rewriter, const Call& call) {
  return {SumTerms(rewriter, call, call.inputs[0])};
}

Values LowerReduceSumSquare(Rewriter& rewriter, const Call& call) {
  const Value x = call.inputs[0];
  return {SumTerms(rewriter, call, rewriter.Emit("Mul", {x, x}))};
}

Values LowerReduceMean(Rewriter& rewriter, const Call& call) {
  const Value x = call.inputs[0];
  const Value sum = SumTerms(rewriter, call, x);
  const Value results = rewriter.Emit(
      "Max",
      {rewriter.Emit("Size", {sum}), rewriter.Scalar(DataType::kInt64, 1)});
  const Value terms =
      rewriter.Emit("Div", {rewriter.Emit("Size", {x}), results});
  return {
      rewriter.Emit("Div", {sum, CastTo(rewriter, terms, rewriter.dtype(x))})};
}

OpDef Reduce(std::string type, std::string summary,
             Values (*lower)(Rewriter&, const Call&)) {
  return {.type = std::move(type),
          .summary = std::move(summary),
          .inputs = {1, 2},
          .attributes = {"keepdims", "noop_with_empty_axes"},
          .lower = lower};
}

}  // namespace

void RegisterReduceOps(OpRegistry& ops) {
  ops.Add(Summing({.type = "weft.Sum",
                   .summary = "The sum over exactly the given axes",
                   .attributes = {"keepdims"},
                   .gradient = SumGradient,
                   .on_sparse = SumOnSparse},
                  SumAxes, SumRank));
  ops.Add(
      Summing({.type = "weft.SumToShape",
               .summary = "Sums over the axes that a shape was broadcast along",
               .gradient = SumToShapeGradient},
              SumToShapeAxes, SumToShapeRank));
  ops.Add(KnownWhilePlanning(
      {.type = "weft.AxesOrAll",
       .summary = "A list of axes, or if it is empty, all the axes of x",
       .inputs = {2},
       .uses = {InputUse::kType, InputUse::kConstant}},
      AxesOrAll));
  ops.Add(Reduce("ReduceSum", "The sum over axes", LowerReduceSum));
  ops.Add(Reduce("ReduceMean", "The mean over axes", LowerReduceMean));
  ops.Add(Reduce("ReduceSumSquare", "The sum of squares over axes",
                 LowerReduceSumSquare));
}

}  // namespace weft::operators
