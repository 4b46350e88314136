// Decides how feeds are divided among the devices. All other splits descend
// from these.

#ifndef WEFT_DETAILS_PASSES_SPLIT_FEEDS_H_
#define WEFT_DETAILS_PASSES_SPLIT_FEEDS_H_

#include <map>
#include <optional>
#include <string>

#include "weft/details/layout.h"
#include "weft/framework/core/program.h"

namespace weft::details {

// Feeds by name, each with the axis to split.
using FeedAxes = std::map<std::string, int>;

// Feeds, or their parts, by name. Those that are not here are replicated. The
// bounds of a whole ragged feed count its outermost sequences.
using FeedLayouts = std::map<std::string, Layout>;

// Checks `chosen` and keeps what is fed of it or, if there is none, finds the
// batch axis as ExecutorOptions::split describes. No sparse feed has one. The
// feeds must have their inputs' ranks.
FeedAxes SplitAxes(const Program& program, const TensorMap& feeds,
                   const std::optional<FeedAxes>& chosen);

// What the bounds of a split on `axis` count up to.
int64_t SplitLength(const Tensor& feed, int axis);

FeedLayouts SplitEvenly(const TensorMap& feeds, const FeedAxes& axes,
                        int num_devices);

// The layouts of the feeds' parts, from those of the whole feeds.
FeedLayouts PartLayouts(const Program& program, const TensorMap& feeds,
                        const FeedLayouts& wholes);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_SPLIT_FEEDS_H_
