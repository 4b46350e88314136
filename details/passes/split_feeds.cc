#include "weft/details/passes/split_feeds.h"

#include <algorithm>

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

  FeedAxes axes;
  for (const Input& input : program.inputs()) {
    const auto feed = feeds.find(input.name);
    if (feed == feeds.end() || input.dims.empty()) continue;
    if (!batch.empty()) {
      const auto dim = std::ranges::find(input.dims, batch, &Dim::name);
      if (dim != input.dims.end()) {
        axes[input.name] = static_cast<int>(dim - input.dims.begin());
      }
    } else if (feeds.contains(first.name) &&
               feed->second.shape()[0] == feeds.at(first.name).shape()[0]) {
      axes[input.name] = 0;
    }
  }
  return axes;
}

}  // namespace

FeedAxes SplitFeeds(const Program& program, const TensorMap& feeds,
                    const std::optional<FeedAxes>& chosen) {
  return chosen ? Checked(program, feeds, *chosen) : BatchAxes(program, feeds);
}

}  // namespace weft::details
