#include "weft/details/join_feeds.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <vector>

#include "weft/framework/core/arguments.h"
#include "weft/framework/core/parts.h"

namespace weft::details {
namespace {

// One feed, by device.
std::vector<Tensor> Shards(std::span<const TensorMap> feeds,
                           const std::string& name) {
  std::vector<Tensor> shards;
  for (const TensorMap& own : feeds) {
    const auto found = own.find(name);
    if (found == own.end()) {
      Fail(ErrorCode::kInvalidArgument, "input ", Quoted(name),
           " was not fed on device ", shards.size());
    }
    shards.push_back(found->second);
  }
  return shards;
}

// `axis` is the one in which they may differ, if there is one.
void CheckAlike(const std::string& name, std::span<const Tensor> shards,
                std::optional<int> axis) {
  const Tensor& first = shards[0];
  for (size_t device = 1; device < shards.size(); ++device) {
    const Tensor& shard = shards[device];
    auto refuse = [&](const auto& there, const auto& here) {
      Fail(ErrorCode::kInvalidArgument, "feed ", Quoted(name), " is ", there,
           " on device 0, but ", here, " on device ", device);
    };
    TensorType type = shard.type();
    if (axis && *axis < type.rank()) type.shape[*axis] = first.shape()[*axis];
    if (type != first.type()) refuse(first.type(), shard.type());
    if (FormOf(shard) != FormOf(first)) refuse(FormOf(first), FormOf(shard));
    if (!axis && shard != first) {
      Fail(ErrorCode::kInvalidArgument, "feed ", Quoted(name),
           " is not split, but differs between devices 0 and ", device,
           "; ExecutorOptions::split can name it");
    }
  }
}

Tensor Concatenate(std::span<const Tensor> shards, int axis) {
  TensorType type = shards[0].type();
  type.shape[axis] = 0;
  for (const Tensor& shard : shards) type.shape[axis] += shard.shape()[axis];
  Tensor whole(type);
  auto* to = static_cast<std::byte*>(whole.data());
  const int64_t runs = NumElements(std::span(type.shape).first(axis));
  for (int64_t run = 0; run < runs; ++run) {
    for (const Tensor& shard : shards) {
      const size_t bytes = shard.bytes() / runs;
      to = std::copy_n(
          static_cast<const std::byte*>(shard.data()) + run * bytes, bytes, to);
    }
  }
  return whole;
}

Tensor Join(std::span<const Tensor> shards, int axis) {
  const Form form = FormOf(shards[0]);
  std::vector<std::vector<Tensor>> by_part(form.num_parts());
  for (const Tensor& shard : shards) {
    auto list = by_part.begin();
    for (const Tensor& part : ToParts(shard)) (list++)->push_back(part);
  }
  // Only rows are indexed, so along another axis the first index serves all.
  std::vector<Tensor> parts;
  for (const std::vector<Tensor>& part : by_part) {
    if (parts.empty() || axis == 0) {
      parts.push_back(Concatenate(part, axis));
    } else if (std::ranges::count(part, part[0]) == std::ssize(part)) {
      parts.push_back(part[0]);
    } else {
      Fail(ErrorCode::kInvalidArgument, "ragged feeds that are split on axis ",
           axis, " must have the same LoD on every device");
    }
  }
  return FromParts(form, parts);
}

// On one device a feed may lead with the batch's size by chance. A feed of rows
// does so on all, and its input has room for the rows of all.
FeedAxes CommonAxes(const Program& program, std::span<const TensorMap> feeds,
                    const std::optional<FeedAxes>& chosen) {
  FeedAxes axes = SplitAxes(program, feeds[0], chosen);
  if (chosen) return axes;
  std::map<std::string, int64_t> totals;
  for (const TensorMap& own : feeds) {
    const FeedAxes own_axes = SplitAxes(program, own, chosen);
    std::erase_if(axes, [&](const auto& entry) {
      return !own_axes.contains(entry.first);
    });
    for (const auto& [name, axis] : axes)
      totals[name] += own.at(name).shape()[axis];
  }
  for (const Input& input : program.inputs()) {
    const auto axis = axes.find(input.name);
    if (axis == axes.end()) continue;
    const int64_t total = totals.at(input.name);
    if (input.dims[axis->second].size.value_or(total) != total)
      axes.erase(axis);
  }
  return axes;
}

}  // namespace

JoinedFeeds JoinFeeds(const Program& program, std::span<const TensorMap> feeds,
                      const std::optional<FeedAxes>& chosen) {
  for (const TensorMap& own : feeds) CheckFeedRanks(program, own);
  const FeedAxes axes = CommonAxes(program, feeds, chosen);

  JoinedFeeds joined;
  for (const TensorMap& own : feeds) {
    for (const auto& [name, feed] : own) {
      if (joined.feeds.contains(name)) continue;
      std::optional<int> axis;
      if (axes.contains(name)) axis = axes.at(name);
      if (feed.selected_rows() != nullptr) axis = 0;

      const std::vector<Tensor> shards = Shards(feeds, name);
      CheckAlike(name, shards, axis);
      joined.feeds[name] = axis ? Join(shards, *axis) : feed;
      if (!axis || shards.size() == 1) continue;

      Layout& layout = joined.layouts[name];
      layout = {.kind = Layout::Kind::kSplit, .axis = *axis, .bounds = {0}};
      for (const Tensor& shard : shards) {
        layout.bounds.push_back(layout.bounds.back() +
                                SplitLength(shard, *axis));
      }
    }
  }
  return joined;
}

}  // namespace weft::details
