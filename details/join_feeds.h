// Makes the feeds of one step from a set for each device, by the rules that
// ParallelExecutor::RunPerDevice() states.

#ifndef WEFT_DETAILS_JOIN_FEEDS_H_
#define WEFT_DETAILS_JOIN_FEEDS_H_

#include <optional>
#include <span>

#include "weft/details/passes/split_feeds.h"

namespace weft::details {

struct JoinedFeeds {
  TensorMap feeds;
  FeedLayouts layouts;  // Those that give each device its own rows back.
};

// Throws kInvalidArgument, naming the feed and the device, if they disagree.
JoinedFeeds JoinFeeds(const Program& program, std::span<const TensorMap> feeds,
                      const std::optional<FeedAxes>& chosen);

}  // namespace weft::details

#endif  // WEFT_DETAILS_JOIN_FEEDS_H_
