#include "weft/framework/training/loss.h"

#include <utility>
#include <vector>

#include "weft/framework/core/dataflow.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

TensorType OutputType(const Program& model, const OpRegistry& ops,
                      const TensorMap& feeds) {
  const std::vector<std::string> roots = {model.outputs()[0]};
  const Dataflow dataflow(model, ops, feeds, roots);
  return dataflow.info(dataflow.Final(roots[0])).type;
}

// Returns `class_axis`, counted from the front.
int CheckScores(const std::string& name, const TensorType& type,
                int class_axis) {
  const auto refuse = [&](const auto&... parts) {
    Fail(ErrorCode::kInvalidArgument, "output ", Quoted(name), " is ", type,
         ", but cross-entropy needs ", parts...);
  };
  if (!IsFloat(type.dtype)) refuse("floats");
  if (type.rank() < 2) refuse("an axis of rows and an axis of classes");
  if (class_axis < -type.rank() || class_axis >= type.rank()) {
    refuse("its classes on axis ", class_axis);
  }
  const int axis = class_axis < 0 ? class_axis + type.rank() : class_axis;
  // With one class the loss is always zero, and nothing would be learnt.
  if (type.shape[axis] < 2) refuse("two or more classes on axis ", axis);
  return axis;
}

// Feeds like `feeds`, with every axis called `name` one longer.
TensorMap Lengthened(const Program& model, TensorMap feeds,
                     const std::string& name) {
  for (const Input& input : model.inputs()) {
    const auto feed = feeds.find(input.name);
    if (feed == feeds.end()) continue;
    TensorType type = feed->second.type();
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (input.dims[axis].name == name) ++type.shape[axis];
    }
    if (type != feed->second.type()) feed->second = Tensor::Filled(type, 0);
  }
  return feeds;
}

// The output's axes: all free, and the one that is the batch named for it.
// Equal sizes prove nothing, so this looks for the axis that follows a change.
std::vector<Dim> OutputDims(const Program& model, const OpRegistry& ops,
                            const TensorMap& feeds, const Shape& shape) {
  std::vector<Dim> dims(shape.size(), Dim(""));
  if (model.inputs().empty()) return dims;
  const Input& first = model.inputs()[0];
  const auto feed = feeds.find(first.name);
  if (feed == feeds.end() || first.dims.empty() || first.dims[0].name.empty()) {
    return dims;
  }
  const Dim& batch = first.dims[0];
  const int64_t rows = feed->second.shape()[0];
  Shape longer;
  try {
    longer = OutputType(model, ops, Lengthened(model, feeds, batch.name)).shape;
  } catch (const Error&) {
    return dims;  // The axis is declared free, but the ops fix its size.
  }
  for (size_t axis = 0; axis < shape.size() && axis < longer.size(); ++axis) {
    if (shape[axis] == rows && longer[axis] == rows + 1) dims[axis] = batch;
  }
  return dims;
}

// The input of the Softmax over `axis` that gives `value`, or kNone.
Value SoftmaxInput(const Dataflow& dataflow, Value value, int axis) {
  while (dataflow.info(value).source == Dataflow::ValueInfo::Source::kNode) {
    const Dataflow::Node& node = dataflow.nodes()[dataflow.info(value).index];
    if (node.def->type == "Softmax") {
      const int64_t own = node.signature.attributes.GetInt("axis", -1);
      if (own == axis || own + dataflow.rank(value) == axis) {
        return node.inputs[0];
      }
    }
    if (node.def->type != "Identity") break;
    value = node.inputs[0];
  }
  return Value::kNone;
}

Value EmitCrossEntropy(Rewriter& rewriter, Value scores, Value labels,
                       int64_t class_axis) {
  Value log_probabilities =
      rewriter.Emit("LogSoftmax", {scores}, {{"axis", class_axis}});
  if (class_axis != 1) {
    std::vector<int64_t> order;
    for (int64_t axis = 0; axis < rewriter.rank(scores); ++axis) {
      if (axis != class_axis) order.push_back(axis);
    }
    order.insert(order.begin() + 1, class_axis);
    log_probabilities =
        rewriter.Emit("Transpose", {log_probabilities}, {{"perm", order}});
  }
  return rewriter.Emit("NegativeLogLikelihoodLoss", {log_probabilities, labels},
                       {{"ignore_index", kIgnoredLabel}});
}

}  // namespace

CrossEntropy AddCrossEntropy(Program& program, const OpRegistry& ops,
                             const TensorMap& example_feeds, int class_axis) {
  if (program.outputs().empty()) {
    Fail(ErrorCode::kInvalidArgument,
         "the model has no output to take a loss on");
  }
  const std::vector<std::string> roots = {program.outputs()[0]};
  const TensorType type = OutputType(program, ops, example_feeds);
  CrossEntropy result{.loss = program.UnusedName("loss"),
                      .labels = program.UnusedName("labels"),
                      .scores = program.UnusedName("scores"),
                      .class_axis = CheckScores(roots[0], type, class_axis),
                      .label_shape = type.shape};
  result.label_shape.erase(result.label_shape.begin() + result.class_axis);
  std::vector<Dim> dims = OutputDims(program, ops, example_feeds, type.shape);
  dims.erase(dims.begin() + result.class_axis);

  Program labelled = program;
  labelled.AddInput({result.labels, DataType::kInt64, std::move(dims)});
  labelled.ClearOutputs();
  TensorMap feeds = example_feeds;
  feeds[result.labels] =
      Tensor::Filled({DataType::kInt64, result.label_shape}, 0);

  Dataflow dataflow(labelled, ops, feeds, roots);
  const Value output = dataflow.Final(roots[0]);
  const Value logits = SoftmaxInput(dataflow, output, result.class_axis);
  result.bypassed_softmax = logits != Value::kNone;
  const Value scores = result.bypassed_softmax ? logits : output;
  if (result.bypassed_softmax) {
    dataflow.Assign(result.scores, scores);
  } else {
    result.scores = roots[0];
  }
  dataflow.set_origin({"loss"});
  dataflow.Assign(result.loss, EmitCrossEntropy(dataflow, scores,
                                                dataflow.Initial(result.labels),
                                                result.class_axis));
  program = dataflow.ToProgram();
  program.AddOutput(result.loss);
  return result;
}

}  // namespace weft
