#include "weft/details/passes/assign_layouts.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace weft::details {
namespace {

using Node = Dataflow::Node;
using enum Layout::Kind;

void AddIfNew(std::vector<Layout>& layouts, const Layout& layout) {
  if (std::ranges::find(layouts, layout) == layouts.end()) {
    layouts.push_back(layout);
  }
}

class Assigner {
 public:
  Assigner(const Residue& residue, int num_devices, const Owners& owners)
      : residue_(residue),
        dataflow_(residue.dataflow),
        num_devices_(num_devices),
        owners_(owners),
        everywhere_(num_devices == 1 ? Layout::On(0) : Layout::Replicated()),
        natural_(dataflow_.num_values(), everywhere_) {
    placement_.wanted.resize(dataflow_.num_values());
  }

  Placement Run(const FeedAxes& feed_axes) && {
    PlaceSources(feed_axes);
    GoForward();
    WantFetches();
    GoBackward();
    PlacePersistents();
    return std::move(placement_);
  }

 private:
  const std::vector<Persistent>& persistents() const {
    return dataflow_.program().persistents();
  }

  Layout& natural(Value value) { return natural_[Index(value)]; }

  std::vector<Layout>& wanted(Value value) {
    return placement_.wanted[Index(value)];
  }

  Layout Pinned(int device) const {
    if (device >= num_devices_) {
      Fail(ErrorCode::kInvalidArgument, "it is placed on device ", device,
           ", but the last device is ", num_devices_ - 1);
    }
    return Layout::On(device);
  }

  void PlaceSources(const FeedAxes& feed_axes) {
    for (const auto& [name, axis] : feed_axes) {
      const Value value = dataflow_.Initial(name);
      const int64_t rows = dataflow_.info(value).type.shape[axis];
      // An axis of 1 could be a broadcast one, and a reshape could put it
      // anywhere. There is nothing to share out in any case.
      if (rows <= 1 || num_devices_ == 1) {
        natural(value) = Layout::On(0);
      } else {
        natural(value) = Layout::EvenSplit(axis, rows, num_devices_);
        placement_.split_feeds.push_back(name);
      }
    }
    for (const Persistent& persistent : persistents()) {
      if (!persistent.device) continue;
      try {
        natural(dataflow_.Initial(persistent.name)) =
            Pinned(*persistent.device);
      } catch (...) {
        RethrowWithContext(StrCat("variable ", Quoted(persistent.name)));
      }
    }
  }

  void GoForward() {
    for (const Node* node : residue_.nodes) {
      try {
        placement_.nodes.push_back(FollowInputs(*node));
      } catch (...) {
        RethrowWithContext(Describe(dataflow_, *node));
      }
      for (size_t i = 0; i < node->outputs.size(); ++i) {
        natural(node->outputs[i]) = placement_.nodes.back().outputs[i];
      }
    }
  }

  // The node's data inputs of one kind of layout, largest first: the largest is
  // the one least worth moving.
  std::vector<size_t> InputsThatAre(Layout::Kind kind, const Node& node) {
    std::vector<size_t> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.reads(i) && natural(node.inputs[i]).is(kind))
        inputs.push_back(i);
    }
    std::ranges::stable_sort(inputs, [&node](size_t a, size_t b) {
      return node.signature.inputs[a].bytes() >
             node.signature.inputs[b].bytes();
    });
    return inputs;
  }

  NodeLayouts FollowInputs(const Node& node) {
    if (node.origin.device) return Uniform(node, Pinned(*node.origin.device));

    const std::vector<size_t> split = InputsThatAre(kSplit, node);
    for (size_t i : split) {
      if (auto layouts = FromSplitInput(node, i, natural(node.inputs[i]))) {
        return *std::move(layouts);
      }
    }
    if (!split.empty()) {
      placement_.fallbacks.push_back(Describe(dataflow_, node));
    }

    if (const auto on = InputsThatAre(kOn, node); !on.empty()) {
      return Uniform(node, natural(node.inputs[on[0]]));
    }
    if (const std::optional<Layout> partial = CommonPartial(node);
        partial && PassesPartial(node, partial->reduction)) {
      return Uniform(node, *partial);
    }
    const auto owner = owners_.find(&node);
    return Uniform(
        node, owner == owners_.end() ? everywhere_ : Layout::On(owner->second));
  }

  // The layout of all the node's data inputs, if it is one partial layout.
  std::optional<Layout> CommonPartial(const Node& node) {
    std::optional<Layout> common;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.reads(i)) continue;
      const Layout& layout = natural(node.inputs[i]);
      if (!layout.is(kPartial) || layout != common.value_or(layout)) return {};
      common = layout;
    }
    return common;
  }

  void WantFetches() {
    for (Value value : residue_.fetches) {
      placement_.fetches.push_back(natural(value).is(kOn) ? natural(value)
                                                          : Layout::On(0));
      AddIfNew(wanted(value), placement_.fetches.back());
    }
  }

  void GoBackward() {
    // How a persistent is kept depends on its readers, which come last. Until
    // then, its next value is taken to be wanted wherever it might be kept.
    std::vector<std::vector<Layout>> to_keep(dataflow_.num_values());
    for (const Persistent& persistent : persistents()) {
      to_keep[Index(dataflow_.Final(persistent.name))].push_back(
          natural(dataflow_.Initial(persistent.name)));
    }
    for (size_t n = residue_.nodes.size(); n-- > 0;) {
      const Node& node = *residue_.nodes[n];
      NodeLayouts& layouts = placement_.nodes[n];
      if (layouts.outputs[0].is(kReplicated)) {
        if (auto narrowed = Narrow(node, to_keep))
          layouts = *std::move(narrowed);
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        natural(node.outputs[i]) = layouts.outputs[i];
      }
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.reads(i)) AddIfNew(wanted(node.inputs[i]), layouts.inputs[i]);
      }
    }
  }

  // For a replicated node: runs it for the one layout that is wanted of it.
  std::optional<NodeLayouts> Narrow(
      const Node& node, const std::vector<std::vector<Layout>>& to_keep) {
    std::vector<Layout> all;
    for (Value output : node.outputs) {
      for (const Layout& layout : wanted(output)) AddIfNew(all, layout);
      for (const Layout& layout : to_keep[Index(output)]) AddIfNew(all, layout);
    }
    if (all.size() != 1) return {};
    if (all[0].is(kOn)) return Uniform(node, all[0]);
    if (all[0].is(kSplit) && node.outputs.size() == 1) {
      return ForSplitOutput(node, 0, all[0]);
    }
    return {};
  }

  // A persistent lives on one device if no other reads or writes it.
  void PlacePersistents() {
    for (const Persistent& persistent : persistents()) {
      const Value first = dataflow_.Initial(persistent.name);
      const Value last = dataflow_.Final(persistent.name);
      std::vector<Layout> uses = wanted(first);
      if (last != first) AddIfNew(uses, natural(last));
      const bool alone =
          !persistent.device && uses.size() == 1 && uses[0].is(kOn);
      placement_.persistents.push_back(alone ? uses[0] : natural(first));
    }
    for (size_t p = 0; p < persistents().size(); ++p) {
      const std::string& name = persistents()[p].name;
      if (dataflow_.Final(name) != dataflow_.Initial(name)) {
        AddIfNew(wanted(dataflow_.Final(name)), placement_.persistents[p]);
      }
    }
  }

  const Residue& residue_;
  const Dataflow& dataflow_;
  const int num_devices_;
  const Owners& owners_;

  // With one device there is one layout, and so nothing to convert.
  const Layout everywhere_;

  // By value: the layout that it has before any conversion.
  std::vector<Layout> natural_;

  Placement placement_;
};

}  // namespace

Placement AssignLayouts(const Residue& residue, int num_devices,
                        const FeedAxes& feed_axes, const Owners& owners) {
  return Assigner(residue, num_devices, owners).Run(feed_axes);
}

}  // namespace weft::details
