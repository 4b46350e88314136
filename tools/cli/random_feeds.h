// Stand-in data, for the commands that study a step and not its results.

#ifndef WEFT_TOOLS_CLI_RANDOM_FEEDS_H_
#define WEFT_TOOLS_CLI_RANDOM_FEEDS_H_

#include <cstdint>
#include <map>
#include <string>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"
#include "weft/tools/cli/dataset.h"
#include "weft/tools/cli/feeds.h"

namespace weft::cli {

// Floats lie in [0, 1), and integers in [0, `limit`).
Tensor RandomValues(const TensorType& type, int64_t limit, uint64_t seed);

// `rows` rows for each input, with the other named axes as `sizes` has them.
// Ids stay within the tables and classes that they index.
Dataset RandomFeeds(const Program& model, const OpRegistry& ops,
                    const BatchAxes& axes, int64_t rows,
                    const std::map<std::string, int64_t>& sizes, uint64_t seed);

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_RANDOM_FEEDS_H_
