// Which of a model's persistents are trained.
//
// Thread-safe, and keeps no argument.

#ifndef WEFT_FRAMEWORK_TRAINING_PARAMETERS_H_
#define WEFT_FRAMEWORK_TRAINING_PARAMETERS_H_

#include <string>
#include <vector>

#include "weft/framework/core/program.h"

namespace weft {

struct Parameter {
  std::string name;
  TensorType type;
  bool trained = false;
  std::string reason;  // For people; the words may change.
};

// Decides on each persistent, in order. Only floats can be trained. For those,
// the first of these rules that applies decides:
//
//   1. It is batch norm's running statistics: fixed.
//   2. `train` matches its name: trained.
//   3. `freeze` matches its name: fixed.
//   4. It is marked as a parameter or as a buffer.
//   5. It is a scalar, or written by the model itself: fixed.
//   6. Others are marked as parameters, so an exporter made this one: trained
//      if it is a linear layer's or convolution's weight or bias, else fixed.
//   7. Otherwise it is trained.
//
// Patterns are ECMAScript regular expressions that may match any part of a
// name. An empty one is not applied; any other must match something.
std::vector<Parameter> ChooseParameters(const Program& model,
                                        const std::string& freeze,
                                        const std::string& train);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_TRAINING_PARAMETERS_H_
