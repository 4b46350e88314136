// One use of a primitive op, as its rules see it: with the types and shapes
// that it would have on one device.
//
// A plain value. A rule or a kernel factory is lent one, and copies what it
// keeps.

#ifndef WEFT_FRAMEWORK_CORE_SIGNATURE_H_
#define WEFT_FRAMEWORK_CORE_SIGNATURE_H_

#include <vector>

#include "weft/framework/core/attributes.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// What an op needs of an input. Only data reaches the kernel or has a layout.
enum class InputUse {
  kData,
  kConstant,  // Its elements, while planning: Reshape's shape, a sum's axes.
  kType,      // Only its type and shape.
};

struct Signature {
  Attributes attributes;
  std::vector<TensorType> inputs;

  // By input: the elements of each kConstant one.
  std::vector<Tensor> constants;

  // The shape rule sees only how many there are.
  std::vector<TensorType> outputs;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_SIGNATURE_H_
