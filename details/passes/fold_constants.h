// Computes, while planning, the small values that are the same at every step,
// such as arithmetic on shapes. Then finds the nodes that are still needed.

#ifndef WEFT_DETAILS_PASSES_FOLD_CONSTANTS_H_
#define WEFT_DETAILS_PASSES_FOLD_CONSTANTS_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "weft/framework/core/dataflow.h"

namespace weft::details {

// For tables with an entry for each value.
inline size_t Index(Value value) { return static_cast<size_t>(value); }

// The parts of all the feeds.
std::vector<Value> FedValues(const Dataflow& dataflow);

// What is left of a Dataflow for a step to do.
struct Residue {
  const Dataflow& dataflow;
  std::map<Value, Tensor> constants;
  std::vector<const Dataflow::Node*> nodes;  // In order.
  std::vector<Dataflow::Parts> fetches;
};

Residue FoldConstants(Dataflow& dataflow, std::span<const std::string> fetches);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_FOLD_CONSTANTS_H_
