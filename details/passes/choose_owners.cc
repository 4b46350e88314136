#include "weft/details/passes/choose_owners.h"

#include <algorithm>
#include <functional>
#include <set>

namespace weft::details {
namespace {

using Node = Dataflow::Node;
using Source = Dataflow::ValueInfo::Source;

std::vector<bool> DependsOnFeeds(const Residue& residue) {
  std::vector<bool> depends(residue.dataflow.num_values());
  for (const Node* node : residue.nodes) {
    bool any = false;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Value input = node->inputs[i];
      any |= node->reads(i) &&
             (depends[Index(input)] ||
              residue.dataflow.info(input).source == Source::kInput);
    }
    for (Value output : node->outputs) depends[Index(output)] = any;
  }
  return depends;
}

// The node that computes `value`, looking through views; null if none does.
const Node* Producer(const Dataflow& dataflow, Value value) {
  while (dataflow.info(value).source == Source::kNode) {
    const Node& node = dataflow.nodes()[dataflow.info(value).index];
    if (!IsView(*node.def, node.signature)) return &node;
    value = node.inputs[0];
  }
  return nullptr;
}

size_t BytesWritten(const Node* node) {
  size_t bytes = 0;
  for (const TensorType& type : node->signature.outputs) bytes += type.bytes();
  return bytes;
}

void ClaimGradients(const Dataflow& dataflow, const Node& update,
                    Owners& owners) {
  const int owner = owners.updates.at(&update);
  for (std::vector<Value> stack = update.inputs; !stack.empty();) {
    const Value value = stack.back();
    stack.pop_back();
    const Dataflow::ValueInfo& info = dataflow.info(value);
    if (info.source == Source::kNode &&
        info.type == update.signature.outputs[0] &&
        owners.gradients.emplace(value, owner).second) {
      const std::vector<Value>& inputs = dataflow.nodes()[info.index].inputs;
      stack.insert(stack.end(), inputs.begin(), inputs.end());
    }
  }
}

}  // namespace

Owners ChooseOwners(const Residue& residue, int num_devices) {
  const Dataflow& dataflow = residue.dataflow;
  const std::vector<bool> depends_on_feeds = DependsOnFeeds(residue);

  std::set<const Node*> found;  // In program order: they are in one array.
  for (const Persistent& persistent : dataflow.program().persistents()) {
    const Value last = dataflow.Final(persistent.name);
    if (persistent.device || !depends_on_feeds[Index(last)]) continue;
    const Node* node = Producer(dataflow, last);
    if (node != nullptr && !node->def->joins_rows) found.insert(node);
  }
  std::vector<const Node*> updates(found.begin(), found.end());
  std::ranges::stable_sort(updates, std::greater(), BytesWritten);

  Owners owners;
  std::vector<size_t> load(num_devices);
  for (const Node* update : updates) {
    const auto lightest = std::ranges::min_element(load);
    *lightest += BytesWritten(update);
    owners.updates[update] = static_cast<int>(lightest - load.begin());
    ClaimGradients(dataflow, *update, owners);
  }
  return owners;
}

}  // namespace weft::details
