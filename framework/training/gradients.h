// Reverse-mode gradients, as a rewrite of a one-device program.
//
// Threads may rewrite different programs at once, and no argument is kept.

#ifndef WEFT_FRAMEWORK_TRAINING_GRADIENTS_H_
#define WEFT_FRAMEWORK_TRAINING_GRADIENTS_H_

#include <string>
#include <vector>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// The variable `gradient` holds the loss's gradient with respect to `variable`.
struct Gradient {
  std::string variable;
  std::string gradient;
};

// Makes `program` also compute how the last value of `loss`, one float, changes
// with the values that `variables` start a step with. They are inputs or
// persistents; those that the loss does not depend on are left out of the
// result, and the rest keep their order.
//
// `example_feeds` only settle types and ranks, so the program still serves
// feeds of any size. It comes back in primitives, without the ops that neither
// the loss, an output nor a persistent needs.
//
// Throws kUnsupported if an op between a variable and the loss has no gradient
// rule. After any error `program` is unchanged.
std::vector<Gradient> AddGradients(Program& program, const OpRegistry& ops,
                                   const TensorMap& example_feeds,
                                   const std::string& loss,
                                   const std::vector<std::string>& variables);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_TRAINING_GRADIENTS_H_
