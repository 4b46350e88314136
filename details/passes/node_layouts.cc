#include "weft/details/passes/node_layouts.h"

#include <algorithm>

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

// Splits the axes with `label` as `split` does its own.
std::optional<NodeLayouts> SplitAlong(const Node& node,
                                      const AxisLabels& labels, int label,
                                      const Layout& split) {
  if (label == AxisLabels::kWhole) return std::nullopt;
  const int64_t size = split.outer * split.bounds.back() * split.inner;

  auto layout_of = [&](const std::vector<int>& axes, const TensorType& type,
                       const Layout& otherwise) {
    const auto found = std::ranges::find(axes, label);
    if (found == axes.end()) return otherwise;
    Layout layout = split;
    layout.axis = static_cast<int>(found - axes.begin());
    if (type.shape[layout.axis] != size ||
        std::ranges::count(axes, label) > 1) {
      Fail(ErrorCode::kInvalidArgument, "the op's labels put ", label,
           " twice on a ", type, ", or on axes of different sizes");
    }
    return layout;
  };

  NodeLayouts layouts = Uniform(node, Layout::Replicated());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.reads(i)) continue;
    layouts.inputs[i] = layout_of(labels.inputs[i], node.signature.inputs[i],
                                  Layout::Replicated());
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    layouts.outputs[i] = layout_of(labels.outputs[i], node.signature.outputs[i],
                                   Layout::Partial(labels.reduction));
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
                                          const Layout& split) {
  const Signature& signature = node.signature;
  if (IsView(*node.def, signature)) {
    if (input != 0) return std::nullopt;
    return ViewLayouts(
        node, split,
        split.Reshaped(signature.inputs[0].shape, signature.outputs[0].shape));
  }
  const AxisLabels labels = LabelsOf(node);
  return SplitAlong(node, labels, labels.inputs[input][split.axis], split);
}

std::optional<NodeLayouts> ForSplitOutput(const Node& node, size_t output,
                                          const Layout& split) {
  const Signature& signature = node.signature;
  if (IsView(*node.def, signature)) {
    return ViewLayouts(
        node,
        split.Reshaped(signature.outputs[0].shape, signature.inputs[0].shape),
        split);
  }
  const AxisLabels labels = LabelsOf(node);
  return SplitAlong(node, labels, labels.outputs[output][split.axis], split);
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
