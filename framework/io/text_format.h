// The .weft text format, which can say everything that a Program can.
// docs/formats.md has the grammar.
//
//   weft 1
//   input x: float32[batch, 2]
//   parameter w = float32[1, 2] {0.5, -1}
//   y = Gemm(x, w) {transB = 1} name "fc"
//   output y
//
// The functions are thread-safe, and keep no argument.

#ifndef WEFT_FRAMEWORK_IO_TEXT_FORMAT_H_
#define WEFT_FRAMEWORK_IO_TEXT_FORMAT_H_

#include <string>
#include <string_view>

#include "weft/framework/core/program.h"

namespace weft {

// Text that parses back to `program`, bit for bit.
std::string PrintProgram(const Program& program);

// Throws kInvalidArgument, or kUnsupported for a newer version of the format,
// with a message that starts with the line and column.
Program ParseProgram(std::string_view text);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_IO_TEXT_FORMAT_H_
