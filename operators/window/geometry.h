// Where the windows of a convolution or a pooling lie.

#ifndef WEFT_OPERATORS_WINDOW_GEOMETRY_H_
#define WEFT_OPERATORS_WINDOW_GEOMETRY_H_

#include "weft/framework/core/attributes.h"
#include "weft/framework/core/tensor.h"

namespace weft::operators {

// Each list has an entry for each spatial axis.
struct Geometry {
  // Reads strides, dilations, pads, auto_pad and ceil_mode. `x` is the shape
  // [batch, channels, spatial axes...]. Throws if no window fits.
  Geometry(const Attributes& attributes, const Shape& x, Shape kernel_shape);

  int rank() const { return static_cast<int>(input.size()); }

  // [batch, channels, output...].
  Shape OutputShape(int64_t batch, int64_t channels) const;

  // The part of a window that lies within the input, along one axis.
  struct Taps {
    int64_t first;  // A position in the input.
    int64_t count;
  };
  Taps TapsOf(int axis, int64_t window) const;

  Shape input;
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;
  Shape output;
};

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_WINDOW_GEOMETRY_H_
