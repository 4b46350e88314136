#include "weft/operators/matmul/matmul_sizes.h"

#include "weft/operators/common/loop_nest.h"
#include "weft/operators/common/rules.h"
#include "weft/platform/error.h"

namespace weft::operators {

MatMulSizes::MatMulSizes(const Attributes& attributes, const Shape& a,
                         const Shape& b)
    : transpose_a(GetFlag(attributes, "transpose_a")),
      transpose_b(GetFlag(attributes, "transpose_b")) {
  const auto refuse = [&](const auto&... reason) {
    Fail(ErrorCode::kInvalidArgument, "cannot multiply ", a,
         transpose_a ? " transposed" : "", " by ", b,
         transpose_b ? " transposed" : "", ": ", reason...);
  };
  if (a.size() < 2 || b.size() < 2) refuse("each needs at least 2 axes");

  m = a[a.size() - (transpose_a ? 1 : 2)];
  k = a[a.size() - (transpose_a ? 2 : 1)];
  n = b[b.size() - (transpose_b ? 2 : 1)];
  const int64_t rows = b[b.size() - (transpose_b ? 1 : 2)];
  if (rows != k) refuse(k, " columns meet ", rows, " rows");

  a_batch.assign(a.begin(), a.end() - 2);
  b_batch.assign(b.begin(), b.end() - 2);
  batch = BroadcastShapes(a_batch, b_batch);
}

}  // namespace weft::operators
