// Describes a walk over several strided arrays at once, in as few axes as
// possible. Broadcasts, transposes and batches of matrices are all such walks.

#ifndef WEFT_OPERATORS_COMMON_LOOP_NEST_H_
#define WEFT_OPERATORS_COMMON_LOOP_NEST_H_

#include <array>
#include <cstdint>
#include <vector>

#include "weft/framework/core/tensor.h"
#include "weft/platform/function_ref.h"

namespace weft::operators {

// NumPy's rule. Throws kInvalidArgument if the shapes do not fit.
Shape BroadcastShapes(const Shape& a, const Shape& b);

// For each axis of `to`, how many elements apart a dense array of shape `from`
// has its entries: 0 where it is broadcast.
Shape BroadcastStrides(const Shape& from, const Shape& to);

struct LoopNest {
  static constexpr int kMaxOperands = 3;

  // By operand, in elements.
  using Offsets = std::array<int64_t, kMaxOperands>;

  // Consecutive positions along the innermost axis.
  struct Run {
    int64_t position;  // Of the first, in row-major order.
    int64_t count;
    Offsets offsets;
  };

  // Visits positions [begin, end) in order, without allocating.
  void ForEachRun(int64_t begin, int64_t end,
                  FunctionRef<void(const Run&)> visit) const;

  Shape sizes;                 // At least one, outermost first.
  std::vector<Shape> strides;  // By operand, then by axis.
};

// Drops axes of size 1, and merges those that all operands cross as one.
LoopNest Collapse(const Shape& sizes, const std::vector<Shape>& strides);

// The collapsed walk over `output` of inputs that broadcast to it.
LoopNest BroadcastNest(const std::vector<Shape>& inputs, const Shape& output);

// The collapsed walk over a transpose's output of its input.
LoopNest TransposeNest(const Shape& input, const std::vector<int>& permutation);

// A shape as seen from one of its axes.
struct AxisSizes {
  int64_t outer;
  int64_t size;
  int64_t inner;
};
AxisSizes AroundAxis(const Shape& shape, int axis);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_COMMON_LOOP_NEST_H_
