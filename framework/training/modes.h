// Training mode and inference mode, which differ in dropout and batch norm.
//
// These functions look at ops as a model declares them, so call them before any
// rewrite that lowers, such as AddLoss() or AddGradients().
//
// Threads may rewrite different programs at once, and no argument is kept.

#ifndef WEFT_FRAMEWORK_TRAINING_MODES_H_
#define WEFT_FRAMEWORK_TRAINING_MODES_H_

#include <vector>

#include "weft/framework/core/program.h"

namespace weft {

// Each BatchNormalization that uses the batch's statistics, and each Dropout
// that may drop something: not one whose training_mode is a constant false, or
// whose ratio is a constant 0.
std::vector<Op> OpsInTrainingMode(const Program& program);

// Batch norms use their running statistics, and dropouts drop nothing. Every
// variable still exists.
Program InInferenceMode(const Program& program);

// Each batch norm in training mode writes its new running statistics to the
// persistents that it read the old ones from.
Program WithRunningStatistics(const Program& program);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_TRAINING_MODES_H_
