#include "weft/details/passes/split_feeds.h"

#include <algorithm>

#include "weft/framework/core/parts.h"

namespace weft::details {
namespace {

FeedAxes Checked(const Program& program, const TensorMap& feeds,
                 const FeedAxes& chosen) {
  FeedAxes axes;
  for (const auto& [name, axis] : chosen) {
    const auto input = std::ranges::find(program.inputs(), name, &Input::name);
    if (input == program.inputs().end()) {
      Fail(ErrorCode::kNotFound, "cannot split ", Quoted(name),
           ": it is not an input");
    }
    if (axis < 0 || axis >= std::ssize(input->dims)) {
      Fail(ErrorCode::kInvalidArgument, "cannot split ", Quoted(name),
           ", which is ", *input, ", on axis ", axis);
    }
    if (feeds.contains(name)) axes[name] = axis;
  }
  return axes;
}

FeedAxes BatchAxes(const Program& program, const TensorMap& feeds) {
  if (program.inputs().empty() || program.inputs()[0].dims.empty()) return {};
  const Input& first = program.inputs()[0];
  const std::string& batch = first.dims[0].name;

  const auto rows = feeds.find(first.name);
  // No name can stand for the number of a ragged feed's sequences.
  const bool by_size =
      rows != feeds.end() && (batch.empty() || !rows->second.lod().empty());

  FeedAxes axes;
  for (const Input& input : program.inputs()) {
    const auto feed = feeds.find(input.name);
    if (feed == feeds.end() || input.dims.empty()) continue;
    const auto dim = std::ranges::find(input.dims, batch, &Dim::name);
    if (!batch.empty() && dim != input.dims.end()) {
      axes[input.name] = static_cast<int>(dim - input.dims.begin());
    } else if (by_size &&
               feed->second.shape()[0] == SplitLength(rows->second, 0)) {
      axes[input.name] = 0;
    }
  }
  return axes;
}

}  // namespace

FeedAxes SplitAxes(const Program& program, const TensorMap& feeds,
                   const std::optional<FeedAxes>& chosen) {
  FeedAxes axes =
      chosen ? Checked(program, feeds, *chosen) : BatchAxes(program, feeds);
  for (const auto& [name, feed] : feeds) {
    if (feed.selected_rows() != nullptr) axes.erase(name);
    if (!feed.lod().empty() && !chosen) axes[name] = 0;
  }
  return axes;
}

int64_t SplitLength(const Tensor& feed, int axis) {
  const bool sequences = axis == 0 && !feed.lod().empty();
  return sequences ? std::ssize(feed.lod()[0]) - 1 : feed.shape()[axis];
}

FeedLayouts SplitEvenly(const TensorMap& feeds, const FeedAxes& axes,
                        int num_devices) {
  FeedLayouts layouts;
  for (const auto& [name, axis] : axes) {
    const int64_t length = SplitLength(feeds.at(name), axis);
    // With one row there is nothing to share out, and ops could not tell its
    // axis from one that is broadcast.
    layouts[name] = length <= 1 || num_devices == 1
                        ? Layout::On(0)
                        : Layout::EvenSplit(axis, length, num_devices);
  }
  return layouts;
}

FeedLayouts PartLayouts(const Program& program, const TensorMap& feeds,
                        const FeedLayouts& wholes) {
  FeedLayouts layouts;
  for (auto [name, layout] : wholes) {
    const Tensor& feed = feeds.at(name);
    const Form form = layout.axis == 0 ? FormOf(feed) : Form();
    const std::vector<std::string> parts = PartNames(program, name, form);
    for (int level = 0; level < form.levels; ++level) {
      layouts[parts[form.levels - level]] = layout;
      for (int64_t& bound : layout.bounds) bound = feed.lod()[level][bound];
    }
    if (form.height) layouts[parts[1]] = layout;
    layouts[name] = layout;
  }
  return layouts;
}

}  // namespace weft::details
