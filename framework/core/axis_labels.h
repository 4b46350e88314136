// How an op may be divided among devices, told as an einsum tells it: axes that
// run together carry the same label.
//
// A label is a promise that the op can be run on any subset of the positions
// along it. Inputs with the label are then split, and those without are needed
// whole. Outputs with the label come out split, and those without come out
// partial: one term of `reduction` over the devices. So [m, k] x [k, n] is
//
//   {.inputs = {{0, 2}, {2, 1}}, .outputs = {{0, 1}}}
//
// and splitting k, as a weight gradient does, leaves a partial sum.
//
// A plain value. ElementwiseLabels() is thread-safe.

#ifndef WEFT_FRAMEWORK_CORE_AXIS_LABELS_H_
#define WEFT_FRAMEWORK_CORE_AXIS_LABELS_H_

#include <optional>
#include <vector>

#include "weft/framework/core/signature.h"
#include "weft/platform/data_type.h"

namespace weft {

struct AxisLabels {
  // For an axis that cannot be split, or that is broadcast from size 1.
  static constexpr int kWhole = -1;

  // A label for each axis; axes and tensors left off the end are kWhole.
  std::vector<std::vector<int>> inputs = {};
  std::vector<std::vector<int>> outputs = {};

  Reduction reduction = Reduction::kSum;

  // Whether f(a + b) = f(a) + f(b), over all data inputs at once. Partial sums
  // then pass through the op without being reduced.
  bool linear = false;

  // For an op over sequences. The axes labelled `rows` are cut into sequences,
  // whose lengths are the input `lengths`. That label and the label of
  // `lengths` are split together or not at all, and only between sequences.
  struct Sequences {
    int lengths;
    int rows;
  };
  std::optional<Sequences> sequences = {};
};

// For element-wise ops with NumPy broadcasting.
AxisLabels ElementwiseLabels(const Signature& signature);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_AXIS_LABELS_H_
