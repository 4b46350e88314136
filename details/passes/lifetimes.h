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

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_LIFETIMES_H_
