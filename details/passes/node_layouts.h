// The ways that one node can run on several devices, from its op's rules.

#ifndef WEFT_DETAILS_PASSES_NODE_LAYOUTS_H_
#define WEFT_DETAILS_PASSES_NODE_LAYOUTS_H_

#include <map>
#include <optional>
#include <vector>

#include "weft/details/layout.h"
#include "weft/framework/core/dataflow.h"

namespace weft::details {

// The layouts that a node is given, and those that it then yields. The entry
// for an input that is not data means nothing.
struct NodeLayouts {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
};

// For the lengths of each ragged feed that is split: how they are, and how the
// rows that they count are.
struct Nesting {
  Layout lengths;
  Layout rows;
};
using Nestings = std::map<Value, Nesting>;

// Any node can run on whole values: replicated, or on one device.
NodeLayouts Uniform(const Dataflow::Node& node, const Layout& layout);

// Runs on the shards of an input that is split so, if the op can.
std::optional<NodeLayouts> FromSplitInput(const Dataflow::Node& node,
                                          size_t input, const Layout& split,
                                          const Nestings& nestings);

// Makes only the shards of an output that is wanted split so, if the op can.
std::optional<NodeLayouts> ForSplitOutput(const Dataflow::Node& node,
                                          size_t output, const Layout& split,
                                          const Nestings& nestings);

// Whether the node may run on each device's term of its data inputs, and leave
// the reduction for later, when there will be no more to reduce than now.
bool PassesPartial(const Dataflow::Node& node, Reduction reduction);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_NODE_LAYOUTS_H_
