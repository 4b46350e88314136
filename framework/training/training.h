// Turns a model into a program that trains it.
//
//   Training training = MakeTraining(model, BuiltinOps(), {{"x", x}});
//   ParallelExecutor executor(training.program, scope);
//   Tensor loss = executor.Run({{"x", x}, {training.labels, y}})[0];
//
// The result is an ordinary one-device Program, and serves every batch size.
//
// Threads may rewrite different programs at once, and no argument is kept.

#ifndef WEFT_FRAMEWORK_TRAINING_TRAINING_H_
#define WEFT_FRAMEWORK_TRAINING_TRAINING_H_

#include <cstdint>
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
  // "cross_entropy", "mse" or "bce", for that mean loss on the first output.
  // Any other name is a scalar that the model computes itself; FindLoss() tells
  // which.
  std::string loss = "cross_entropy";

  // As in LossOptions.
  int class_axis = -1;
  std::optional<Shape> label_shape = {};

  OptimizerOptions optimizer = {};

  // Patterns that override what is trained; see ChooseParameters().
  std::string freeze = {};
  std::string train = {};

  // Whether to leave updates to a program of their own, Training::update.
  bool accumulate = false;

  uint64_t seed = 0;  // For dropout and other random ops.
};

struct Training {
  // One step. Its only output is the loss before that step's update. It
  // declares every persistent that the other two programs have.
  //
  // With `accumulate` it takes a micro-batch, and only adds to the gradients.
  // Its loss is then that micro-batch's: NaN if all the labels are ignored.
  Program program;

  // With `accumulate`: run it on the same Scope, with no feeds, after any
  // number of micro-batches. It makes the update of one batch of all their
  // rows, outputs that batch's loss, and starts a new sum.
  std::optional<Program> update;

  // For held-out data, on the same Scope: takes the same feeds, is in inference
  // mode and changes no persistent. Its outputs are the loss and, if there is a
  // criterion, the scores.
  Program evaluation;

  std::string loss;
  std::string
      labels;        // The input that was added; empty for a model's own loss.
  std::string step;  // The persistent that counts updates.

  std::optional<Criterion> criterion;  // Unless the loss is the model's own.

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
