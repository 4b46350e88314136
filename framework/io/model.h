// Loads a program from either of the formats that weft reads.
//
// Thread-safe. The result refers neither to the file nor to `ops`.

#ifndef WEFT_FRAMEWORK_IO_MODEL_H_
#define WEFT_FRAMEWORK_IO_MODEL_H_

#include <string>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"

namespace weft {

// Reads a .onnx or a .weft file, as its extension says. Throws kNotFound if it
// is missing, kInvalidArgument if it is corrupt, and kUnsupported if weft
// cannot represent it or it uses ops that are not in `ops`, all of which are
// then listed. Every message names the file.
Program LoadProgram(const std::string& path, const OpRegistry& ops);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_IO_MODEL_H_
