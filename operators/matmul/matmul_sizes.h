// The sizes of a weft.MatMul, for its rules and for the kernels of any device.

#ifndef WEFT_OPERATORS_MATMUL_MATMUL_SIZES_H_
#define WEFT_OPERATORS_MATMUL_MATMUL_SIZES_H_

#include <cstdint>

#include "weft/framework/core/attributes.h"
#include "weft/framework/core/tensor.h"

namespace weft::operators {

// After the transposes, [a_batch..., m, k] x [b_batch..., k, n] gives
// [batch..., m, n].
struct MatMulSizes {
  // Throws kInvalidArgument if the operands do not fit.
  MatMulSizes(const Attributes& attributes, const Shape& a, const Shape& b);

  bool transpose_a;
  bool transpose_b;
  int64_t m = 0;
  int64_t k = 0;
  int64_t n = 0;
  Shape a_batch;
  Shape b_batch;
  Shape batch;
};

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_MATMUL_MATMUL_SIZES_H_
