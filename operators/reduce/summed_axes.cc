#include "weft/operators/reduce/summed_axes.h"

#include "weft/operators/common/rules.h"
#include "weft/platform/error.h"

namespace weft::operators {

std::vector<bool> SumAxes(const Signature& signature) {
  return ResolveAxes(ConstantInts(signature, 1, "axes"),
                     signature.inputs[0].rank());
}

std::vector<bool> SumToShapeAxes(const Signature& signature) {
  const Shape& from = signature.inputs[0].shape;
  const Shape to = ConstantInts(signature, 1, "shape");
  std::vector<bool> summed(from.size(), true);
  bool fits = to.size() <= from.size();
  for (size_t i = 0; fits && i < to.size(); ++i) {
    const size_t axis = from.size() - to.size() + i;
    summed[axis] = to[i] != from[axis];
    fits = !summed[axis] || to[i] == 1;
  }
  if (!fits) {
    Fail(ErrorCode::kInvalidArgument, "cannot sum ", from, " to ", to,
         ", which does not broadcast to it");
  }
  return summed;
}

}  // namespace weft::operators
