#include "weft/framework/core/axis_labels.h"

namespace weft {

AxisLabels ElementwiseLabels(const Signature& signature) {
  const Shape& full = signature.outputs[0].shape;
  auto label = [&full](const TensorType& type) {
    std::vector<int> labels;
    int axis = static_cast<int>(full.size()) - type.rank();
    for (int64_t size : type.shape) {
      const bool runs_along = axis >= 0 && size == full[axis];
      labels.push_back(runs_along ? axis : AxisLabels::kWhole);
      ++axis;
    }
    return labels;
  };
  AxisLabels labels;
  for (const TensorType& input : signature.inputs) {
    labels.inputs.push_back(label(input));
  }
  for (const TensorType& output : signature.outputs) {
    labels.outputs.push_back(label(output));
  }
  return labels;
}

}  // namespace weft
