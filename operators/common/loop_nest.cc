#include "weft/operators/common/loop_nest.h"

#include <algorithm>
#include <span>

#include "weft/platform/error.h"

namespace weft::operators {

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) {
      size = shorter[i];
    } else if (shorter[i] != 1 && shorter[i] != size) {
      Fail(ErrorCode::kInvalidArgument, "shapes ", a, " and ", b,
           " do not broadcast");
    }
  }
  return result;
}

Shape BroadcastStrides(const Shape& from, const Shape& to) {
  Shape strides(to.size(), 0);
  int64_t stride = 1;
  for (size_t i = 1; i <= from.size(); ++i) {
    const int64_t size = from[from.size() - i];
    if (size != 1) strides[to.size() - i] = stride;
    stride *= size;
  }
  return strides;
}

void LoopNest::ForEachRun(int64_t begin, int64_t end,
                          FunctionRef<void(const Run&)> visit) const {
  if (begin == end) return;

  // Collapsed axes have sizes of 2 or more, so there are fewer than 64.
  std::array<int64_t, 64> index{};
  Run run{.position = begin};
  const auto advance = [&](size_t axis, int64_t steps) {
    index[axis] += steps;
    for (size_t i = 0; i < strides.size(); ++i) {
      run.offsets[i] += steps * strides[i][axis];
    }
  };
  for (size_t axis = sizes.size(); begin > 0; begin /= sizes[axis]) {
    --axis;
    advance(axis, begin % sizes[axis]);
  }

  const size_t last = sizes.size() - 1;
  while (run.position < end) {
    run.count = std::min(sizes[last] - index[last], end - run.position);
    visit(run);
    run.position += run.count;
    advance(last, run.count);
    for (size_t axis = last; axis > 0 && index[axis] == sizes[axis]; --axis) {
      advance(axis, -sizes[axis]);
      advance(axis - 1, 1);
    }
  }
}

LoopNest Collapse(const Shape& sizes, const std::vector<Shape>& strides) {
  LoopNest nest{.strides = std::vector<Shape>(strides.size())};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    bool merges = !nest.sizes.empty();
    for (size_t i = 0; merges && i < strides.size(); ++i) {
      merges = nest.strides[i].back() == strides[i][axis] * sizes[axis];
    }
    if (!merges) nest.sizes.push_back(1);
    nest.sizes.back() *= sizes[axis];
    for (size_t i = 0; i < strides.size(); ++i) {
      nest.strides[i].resize(nest.sizes.size());
      nest.strides[i].back() = strides[i][axis];
    }
  }
  if (nest.sizes.empty()) {
    return {{1}, std::vector<Shape>(strides.size(), Shape{1})};
  }
  return nest;
}

LoopNest BroadcastNest(const std::vector<Shape>& inputs, const Shape& output) {
  std::vector<Shape> strides;
  strides.reserve(inputs.size());
  for (const Shape& input : inputs) {
    strides.push_back(BroadcastStrides(input, output));
  }
  return Collapse(output, strides);
}

LoopNest TransposeNest(const Shape& input,
                       const std::vector<int>& permutation) {
  const Shape dense = BroadcastStrides(input, input);
  Shape sizes;
  Shape strides;
  for (const int axis : permutation) {
    sizes.push_back(input[axis]);
    strides.push_back(dense[axis]);
  }
  return Collapse(sizes, {strides});
}

AxisSizes AroundAxis(const Shape& shape, int axis) {
  const std::span<const int64_t> sizes = shape;
  return {NumElements(sizes.first(axis)), sizes[axis],
          NumElements(sizes.subspan(axis + 1))};
}

}  // namespace weft::operators
