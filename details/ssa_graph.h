// One step on all devices, as handles over variables that are written once.
//
// `ops` is the plan's one fixed order: running them in it gives the right
// answer, and every stream follows it. The graph keeps no edges. They follow
// from that order and from the storages that the handles touch, so a pass that
// moves a variable to other memory has none to mend.

#ifndef WEFT_DETAILS_SSA_GRAPH_H_
#define WEFT_DETAILS_SSA_GRAPH_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "weft/details/op_handle.h"
#include "weft/details/topology.h"
#include "weft/details/var_handle.h"

namespace weft::details {

struct SsaGraph {
  explicit SsaGraph(Topology topology)
      : topology(std::move(topology)), arena_bytes(this->topology.size()) {}

  // Adds a variable, with a temporary of its own, on each device that `layout`
  // involves.
  Distributed AddValue(std::string name, TensorType type, Layout layout);

  // Adds a handle after all the others.
  template <typename Handle, typename... Arguments>
  void Add(Arguments&&... arguments) {
    ops.push_back(
        std::make_unique<Handle>(std::forward<Arguments>(arguments)...));
  }

  Storage& StorageOf(VarId var) { return storages[vars[var].storage]; }

  // Makes `view` another name for the bytes of `source`.
  void Alias(VarId view, VarId source) {
    vars[view].storage = vars[source].storage;
    vars[view].alias_of = source;
  }

  // The storages that a handle reads and writes, empty ones aside.
  std::vector<StorageId> Reads(const OpHandle& op) const;
  std::vector<StorageId> Writes(const OpHandle& op) const;

  Topology topology;
  std::vector<VarHandle> vars;
  std::vector<Storage> storages;  // Some are no longer any variable's.
  std::vector<std::unique_ptr<OpHandle>> ops;

  // The names of the tensors that a step takes, and the types of its results.
  std::vector<std::string> feeds;
  std::vector<TensorType> fetches;

  std::vector<size_t> arena_bytes;  // By device.

  // As in PlanReport.
  size_t unshared_bytes = 0;
  std::vector<std::string> split_feeds;
  std::vector<std::string> fallbacks;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SSA_GRAPH_H_
