#include "weft/details/passes/node_layouts.h"

namespace weft::details {
namespace {

using Node = Dataflow::Node;
using Labels = std::vector<std::vector<int>>;

// With a label for every axis of every tensor.
AxisLabels LabelsOf(const Node& node) {
  const Signature& signature = node.signature;
  AxisLabels labels;
  if (node.def->labels) labels = node.def->labels(signature);
  auto complete = [](Labels& some, const std::vector<TensorType>& types) {
    some.resize(types.size());
    for (size_t i = 0; i < types.size(); ++i) {
      some[i].resize(types[i].rank(), AxisLabels::kWhole);
    }
  };
  complete(labels.inputs, signature.inputs);
  complete(labels.outputs, signature.outputs);
  return labels;
}

// The labels to split, and how. Sequences and their rows go together.
std::map<int, Layout> LabelsToSplit(const Node& node, const AxisLabels& labels,
                                    int label, const Layout& split,
                                    const Nestings& nestings) {
  if (label == AxisLabels::kWhole) return {};
  if (labels.sequences) {
    const auto [lengths, rows] = *labels.sequences;
    const int sequences = labels.inputs.at(lengths).at(0);
    if (label == rows || label == sequences) {
      const auto nesting = nestings.find(node.inputs[lengths]);
      if (nesting == nestings.end()) return {};
      return {{sequences, nesting->second.lengths},
              {rows, nesting->second.rows}};
    }
  }
  return {{label, split}};
}

std::optional<Layout> SplitOf(const std::vector<int>& axes,
                              const TensorType& type,
                              const std::map<int, Layout>& splits) {
  std::optional<Layout> layout;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const auto found = splits.find(axes[axis]);
    if (found == splits.end()) continue;
    const Layout& split = found->second;
    if (layout ||
        type.shape[axis] != split.outer * split.bounds.back() * split.inner) {
      Fail(ErrorCode::kInvalidArgument, "the op's labels put ", axes[axis],
           " twice on a ", type, ", or on axes of different sizes");
    }
    layout = split;
    layout->axis = axis;
  }
  return layout;
}

// Splits the axes with `label` as `split` does its own.
std::optional<NodeLayouts> SplitAlong(const Node& node,
                                      const AxisLabels& labels, int label,
                                      const Layout& split,
                                      const Nestings& nestings) {
  const std::map<int, Layout> splits =
      LabelsToSplit(node, labels, label, split, nestings);
  if (splits.empty()) return std::nullopt;

  NodeLayouts layouts = Uniform(node, Layout::Replicated());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.reads(i)) continue;
    layouts.inputs[i] =
        SplitOf(labels.inputs[i], node.signature.inputs[i], splits)
            .value_or(Layout::Replicated());
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    layouts.outputs[i] =
        SplitOf(labels.outputs[i], node.signature.outputs[i], splits)
            .value_or(Layout::Partial(labels.reduction));
  }
  return layouts;
}

std::optional<NodeLayouts> ViewLayouts(const Node& node,
                                       const std::optional<Layout>& input,
                                       const std::optional<Layout>& output) {
  if (!input || !output) return std::nullopt;
  NodeLayouts layouts = Uniform(node, *input);
  layouts.outputs[0] = *output;
  return layouts;
}

}  // namespace

NodeLayouts Uniform(const Node& node, const Layout& layout) {
  return {std::vector(node.inputs.size(), layout),
          std::vector(node.outputs.size(), layout)};
}

std::optional<NodeLayouts> FromSplitInput(const Node& node, size_t input,
                                          const Layout& split,
                                          const Nestings& nestings) {
  const Signature& signature = node.signature;
  if (IsView(*node.def, signature)) {
    if (input != 0) return std::nullopt;
    return ViewLayouts(
        node, split,
        split.Reshaped(signature.inputs[0].shape, signature.outputs[0].shape));
  }
  const AxisLabels labels = LabelsOf(node);
  return SplitAlong(node, labels, labels.inputs[input][split.axis], split,
                    nestings);
}

std::optional<NodeLayouts> ForSplitOutput(const Node& node, size_t output,
                                          const Layout& split,
                                          const Nestings& nestings) {
  const Signature& signature = node.signature;
  if (IsView(*node.def, signature)) {
    return ViewLayouts(
        node,
        split.Reshaped(signature.outputs[0].shape, signature.inputs[0].shape),
        split);
  }
  const AxisLabels labels = LabelsOf(node);
  return SplitAlong(node, labels, labels.outputs[output][split.axis], split,
                    nestings);
}

bool PassesPartial(const Node& node, Reduction reduction) {
  const Signature& signature = node.signature;
  if (IsView(*node.def, signature)) return true;
  if (reduction != Reduction::kSum || !LabelsOf(node).linear) return false;
  size_t before = 0;
  size_t after = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.reads(i)) before += signature.inputs[i].bytes();
  }
  for (const TensorType& output : signature.outputs) after += output.bytes();
  return after <= before;
}

}  // namespace weft::details
