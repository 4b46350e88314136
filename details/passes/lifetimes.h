// When each storage is in use, as positions in the graph's order.

#ifndef WEFT_DETAILS_PASSES_LIFETIMES_H_
#define WEFT_DETAILS_PASSES_LIFETIMES_H_

#include <algorithm>
#include <vector>

#include "weft/details/ssa_graph.h"

namespace weft::details {

struct Lifetime {
  static constexpr int kNever = -1;

  int last_use() const { return std::max(first_write, last_read); }

  int first_write = kNever;
  int last_read = kNever;
};

// By storage. A temporary that is written again is read by the same handle.
inline std::vector<Lifetime> FindLifetimes(const SsaGraph& graph) {
  std::vector<Lifetime> lifetimes(graph.storages.size());
  for (int n = static_cast<int>(graph.ops.size()); n-- > 0;) {
    for (StorageId storage : graph.Writes(*graph.ops[n])) {
      lifetimes[storage].first_write = n;
    }
    for (StorageId storage : graph.Reads(*graph.ops[n])) {
      Lifetime& lifetime = lifetimes[storage];
      lifetime.last_read = std::max(lifetime.last_read, n);
    }
  }
  return lifetimes;
}

// By device: the most bytes of temporaries that are in use at once, each from
// the start of its first writer to the end of its last user. No arena can be
// smaller.
inline std::vector<size_t> MostBytesLive(const SsaGraph& graph) {
  const std::vector<Lifetime> lifetimes = FindLifetimes(graph);
  std::vector<size_t> live(graph.topology.size());
  std::vector<size_t> most(graph.topology.size());
  std::vector<bool> is_live(graph.storages.size());
  for (int n = 0; n < std::ssize(graph.ops); ++n) {
    const std::vector<StorageId> writes = graph.Writes(*graph.ops[n]);
    for (StorageId id : writes) {
      const Storage& storage = graph.storages[id];
      if (storage.kind != Storage::Kind::kTemporary || is_live[id]) continue;
      is_live[id] = true;
      live[storage.device] += storage.bytes;
      most[storage.device] =
          std::max(most[storage.device], live[storage.device]);
    }
    for (const auto& used : {graph.Reads(*graph.ops[n]), writes}) {
      for (StorageId id : used) {
        if (!is_live[id] || lifetimes[id].last_use() != n) continue;
        is_live[id] = false;
        live[graph.storages[id].device] -= graph.storages[id].bytes;
      }
    }
  }
  return most;
}

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_LIFETIMES_H_
