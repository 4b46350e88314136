// Decides which feeds are divided among the devices. All other splits descend
// from these.

#ifndef WEFT_DETAILS_PASSES_SPLIT_FEEDS_H_
#define WEFT_DETAILS_PASSES_SPLIT_FEEDS_H_

#include <map>
#include <optional>
#include <string>

#include "weft/framework/core/program.h"

namespace weft::details {

// Feeds by name, each with the axis to split.
using FeedAxes = std::map<std::string, int>;

// Checks `chosen` and keeps what is fed of it or, if there is none, finds the
// batch axis as ExecutorOptions::split describes. The feeds must be valid.
FeedAxes SplitFeeds(const Program& program, const TensorMap& feeds,
                    const std::optional<FeedAxes>& chosen);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_SPLIT_FEEDS_H_
