// The parser of the text format, for a caller that knows which ops there are.

#ifndef WEFT_FRAMEWORK_IO_TEXT_PARSER_H_
#define WEFT_FRAMEWORK_IO_TEXT_PARSER_H_

#include <string_view>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"

namespace weft::io {

// As ParseProgram(). Also throws, with its position, for an op that is not in
// `ops`, or whose operands or attributes are not those that it may have.
Program ParseKnownOps(std::string_view text, const OpRegistry& ops);

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_TEXT_PARSER_H_
