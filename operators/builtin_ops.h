// The ops that come with weft.
//
// Thread-safe. Each call returns a registry that is the caller's to add to.

#ifndef WEFT_OPERATORS_BUILTIN_OPS_H_
#define WEFT_OPERATORS_BUILTIN_OPS_H_

#include "weft/framework/core/op_registry.h"

namespace weft {

// Returns a registry that the caller may add to. Thread-safe.
OpRegistry BuiltinOps();

}  // namespace weft

#endif  // WEFT_OPERATORS_BUILTIN_OPS_H_
