// Turns a model into a program that trains it.
//
//   Training training = MakeTraining(model, BuiltinOps(), {{"x", x}});
//   ParallelExecutor executor(training.program, scope);
//   Tensor loss = executor.Run({{"x", x}, {training.labels, y}})[0];
//
// The result is an ordinary one-device Program, and serves every batch size.

#ifndef WEFT_FRAMEWORK_TRAINING_TRAINING_H_
#define WEFT_FRAMEWORK_TRAINING_TRAINING_H_

#include <optional>
#include <string>
#include <vector>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/tensor.h"
#include "weft/framework/training/loss.h"
#include "weft/framework/training/optimizer.h"
#include "weft/framework/training/parameters.h"

namespace weft {

struct TrainingOptions {
  // A scalar that the model computes itself. By default the loss is the mean
  // cross-entropy of the first output, with the classes on `class_axis`.
  std::string loss = {};
  int class_axis = -1;

  OptimizerOptions optimizer = {};

  // Patterns that override what is trained; see ChooseParameters().
  std::string freeze = {};
  std::string train = {};
};

struct Training {
  // One step. Its only output is the loss before that step's update.
  Program program;

  // For held-out data, on the same Scope: takes the same feeds and changes no
  // persistent. Its outputs are the loss and, for cross-entropy, the scores.
  Program evaluation;

  std::string loss;
  std::string labels;  // The input that was added; empty if the loss is given.
  std::string step;    // The persistent that counts updates.

  std::optional<CrossEntropy> cross_entropy;

  // Each of the model's persistents. One without a gradient is fixed.
  std::vector<Parameter> parameters;
};

// `example_feeds` are for the model's own inputs, and only settle types and
// ranks. Throws kInvalidArgument if there is nothing to train.
Training MakeTraining(const Program& model, const OpRegistry& ops,
                      const TensorMap& example_feeds,
                      const TrainingOptions& options = {});

}  // namespace weft

#endif  // WEFT_FRAMEWORK_TRAINING_TRAINING_H_
