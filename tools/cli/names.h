// Finds a model's names, and kinds of files, in what the user typed.

#ifndef WEFT_TOOLS_CLI_NAMES_H_
#define WEFT_TOOLS_CLI_NAMES_H_

#include <string>
#include <string_view>
#include <vector>

#include "weft/framework/core/program.h"

namespace weft::cli {

// In either case. `extension` has its dot.
bool HasExtension(std::string_view path, std::string_view extension);

// As SplitList(), for items that start with the name of one of the model's
// variables or axes, which may hold commas itself. Throws kInvalidArgument if
// that can be read in two ways. "\," never parts two items.
std::vector<std::string> SplitNames(std::string_view flag,
                                    std::string_view list,
                                    const Program& model);

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_NAMES_H_
