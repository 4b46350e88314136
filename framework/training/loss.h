// Losses, as rewrites of a one-device program.

#ifndef WEFT_FRAMEWORK_TRAINING_LOSS_H_
#define WEFT_FRAMEWORK_TRAINING_LOSS_H_

#include <cstdint>
#include <string>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// A position with this label adds nothing to a loss, and does not count.
inline constexpr int64_t kIgnoredLabel = -100;

// What AddCrossEntropy() added, and found.
struct CrossEntropy {
  std::string loss;    // A scalar.
  std::string labels;  // An int64 input: the scores' shape less the class axis.
  std::string scores;  // What the loss is taken on.

  // Whether the output came from a Softmax over the classes. The scores are
  // then that op's input, so that no softmax is taken twice.
  bool bypassed_softmax = false;

  int class_axis = 0;  // Never negative.

  Shape label_shape;  // For the example feeds.
};

// Adds an input for labels and the mean cross-entropy of `program`'s first
// output, and makes that loss the only output. The labels' batch axis takes the
// name of the first input's. `example_feeds` are as for AddGradients().
CrossEntropy AddCrossEntropy(Program& program, const OpRegistry& ops,
                             const TensorMap& example_feeds,
                             int class_axis = -1);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_TRAINING_LOSS_H_
