// The reference for what a program means. It runs every op in order, on one
// thread and the whole batch, with no passes and fresh memory for each value.
//
// Thread-safe: it has the Scope to itself while it runs, and keeps no argument.

#ifndef WEFT_FRAMEWORK_CORE_INTERPRETER_H_
#define WEFT_FRAMEWORK_CORE_INTERPRETER_H_

#include <string>
#include <vector>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/scope.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// Runs one step, and returns the last value of each of `fetches`; by default,
// of the program's outputs. Persistents start from `scope`, if it has them, and
// are stored there. No result is sparse: the reference is always dense.
std::vector<Tensor> Interpret(const Program& program, const OpRegistry& ops,
                              Scope& scope, const TensorMap& feeds,
                              const std::vector<std::string>& fetches = {});

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_INTERPRETER_H_
