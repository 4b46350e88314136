// Ops over the sequences of a ragged value. They are lowered to primitives over
// segments: runs of rows, whose lengths are an ordinary input.

#ifndef WEFT_OPERATORS_SEQUENCE_SEQUENCE_OPS_H_
#define WEFT_OPERATORS_SEQUENCE_SEQUENCE_OPS_H_

#include "weft/framework/core/op_registry.h"

namespace weft::operators {

void RegisterSequenceOps(OpRegistry& ops);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_SEQUENCE_SEQUENCE_OPS_H_
