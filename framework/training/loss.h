// Losses, as rewrites of a one-device program.
//
// Threads may rewrite different programs at once, and no argument is kept.

#ifndef WEFT_FRAMEWORK_TRAINING_LOSS_H_
#define WEFT_FRAMEWORK_TRAINING_LOSS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// A position with this label adds nothing to a cross-entropy, and does not
// count. The other losses ignore no label.
inline constexpr int64_t kIgnoredLabel = -100;

enum class Loss { kCrossEntropy, kMse, kBce };

// "cross_entropy", "mse" or "bce".
std::string ToString(Loss loss);

// The loss that ToString() gives this name, if any.
std::optional<Loss> FindLoss(std::string_view name);

struct LossOptions {
  Loss kind = Loss::kCrossEntropy;
  int class_axis = -1;  // For kCrossEntropy.

  // The shape of the labels that go with the example feeds. By default it is
  // the output's, less any class axis; it may differ by axes of size 1.
  std::optional<Shape> label_shape = {};
};

// What AddLoss() added, and found.
struct Criterion {
  Loss kind = Loss::kCrossEntropy;
  std::string loss;  // A scalar.

  // An input: int64 classes for kCrossEntropy, and otherwise floats.
  std::string labels;
  TensorType label_type;  // For the example feeds.

  // What the loss is taken on, in the output's shape. For kCrossEntropy and
  // kBce these are logits, so kBce predicts 1 where they are above 0.
  std::string scores;

  // Whether the output came from a Softmax over the classes or, for kBce, from
  // a Sigmoid. The scores are then that op's input, so that it is not applied
  // twice. Otherwise the output itself is taken as the scores.
  bool bypassed = false;

  std::optional<int> class_axis = {};  // For kCrossEntropy; never negative.
};

// Adds an input for labels and a mean loss on `program`'s first output, and
// makes that loss the only output. The labels' batch axis takes the name of the
// first input's. `example_feeds` are as for AddGradients().
Criterion AddLoss(Program& program, const OpRegistry& ops,
                  const TensorMap& example_feeds,
                  const LossOptions& options = {});

}  // namespace weft

#endif  // WEFT_FRAMEWORK_TRAINING_LOSS_H_
