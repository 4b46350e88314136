// Optimizers, as a rewrite of a one-device program. Formulas and defaults are
// PyTorch's.
//
// Threads may rewrite different programs at once, and no argument is kept.

#ifndef WEFT_FRAMEWORK_TRAINING_OPTIMIZER_H_
#define WEFT_FRAMEWORK_TRAINING_OPTIMIZER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/framework/core/program.h"
#include "weft/framework/training/gradients.h"

namespace weft {

enum class Optimizer { kSgd, kMomentum, kAdam, kAdamW };

// "sgd", "momentum", "adam" or "adamw".
std::string ToString(Optimizer optimizer);

// Scales the learning rate by the number of updates made so far, t, which is 0
// for the first. Below `warmup_steps` the factor is t / warmup_steps. From then
// on, with s = t - warmup_steps, it is:
//
//   kConstant  1
//   kCosine    (1 + cos(pi * min(1, s / (total_steps - warmup_steps)))) / 2
//   kStep      decay_factor ^ floor(s / decay_every)
struct Schedule {
  enum class Kind { kConstant, kCosine, kStep };

  Kind kind = Kind::kConstant;
  int64_t warmup_steps = 0;
  int64_t total_steps = 0;    // For kCosine; counts the warm-up too.
  int64_t decay_every = 0;    // For kStep.
  double decay_factor = 0.1;  // For kStep.
};

// "constant", "cosine" or "step".
std::string ToString(Schedule::Kind kind);

struct OptimizerOptions {
  Optimizer kind = Optimizer::kAdam;
  double learning_rate = 1e-3;
  double momentum = 0.9;  // For kMomentum.

  // By default 0.01 for kAdamW, and 0 for the others.
  std::optional<double> weight_decay = {};

  // Scales the gradients down, before weight decay, until their joint norm is
  // at most this.
  std::optional<double> clip_norm = {};

  Schedule schedule = {};
};

// Appends an update of each persistent in `gradients`, and returns the name of
// the int64 persistent that counts the updates, "optimizer.step".
//
// The state of a parameter "w" is in persistents on its device: "w.velocity",
// or "w.adam_m" and "w.adam_v". A name that is taken gets a number after it.
//
// Throws kUnsupported for a 16-bit parameter, whose updates would round away.
std::string AddOptimizer(Program& program,
                         const std::vector<Gradient>& gradients,
                         const OptimizerOptions& options);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_TRAINING_OPTIMIZER_H_
