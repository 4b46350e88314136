#include "weft/details/ssa_graph.h"

namespace weft::details {

Distributed SsaGraph::AddValue(std::string name, TensorType type,
                               Layout layout) {
  std::vector<VarId> parts(topology.size(), kNoVar);
  for (int device = 0; device < topology.size(); ++device) {
    if (!layout.Involves(device)) continue;
    TensorType local{type.dtype, layout.LocalShape(type.shape, device)};
    const auto storage = static_cast<StorageId>(storages.size());
    storages.push_back({.device = device, .bytes = local.bytes()});
    parts[device] = static_cast<VarId>(vars.size());
    vars.push_back({name, device, std::move(local), layout, storage});
  }
  return {std::move(name), std::move(type), std::move(layout),
          std::move(parts)};
}

std::vector<StorageId> SsaGraph::Reads(const OpHandle& op) const {
  std::vector<StorageId> read;
  read.reserve(op.inputs().size());
  for (VarId var : op.inputs()) {
    if (var != kNoVar && storages[vars[var].storage].bytes > 0) {
      read.push_back(vars[var].storage);
    }
  }
  return read;
}

std::vector<StorageId> SsaGraph::Writes(const OpHandle& op) const {
  std::vector<StorageId> written;
  written.reserve(op.outputs().size());
  for (size_t i = 0; i < op.outputs().size(); ++i) {
    const StorageId storage = vars[op.outputs()[i]].storage;
    if (op.Writes(i) && storages[storage].bytes > 0) written.push_back(storage);
  }
  return written;
}

}  // namespace weft::details
