#include "weft/details/passes/plan_memory.h"

#include <algorithm>
#include <map>

#include "weft/details/passes/lifetimes.h"
#include "weft/details/planning_constants.h"

namespace weft::details {
namespace {

// One device's arena, part of the way through a step.
class Arena {
 public:
  size_t size() const { return size_; }

  void Place(Storage& storage) {
    const size_t bytes = AlignUp(storage.bytes);
    storage.offset = storage.bytes < kMinReusedBytes ? size_ : BestFit(bytes);
    const size_t end = storage.offset + bytes;
    size_ = std::max(size_, end);

    auto block = free_.lower_bound(storage.offset);
    while (block != free_.end() && block->first < end) {
      const Block taken = block->second;
      storage.reuses.push_back(taken.last_user);
      block = free_.erase(block);
      if (taken.end > end) free_[end] = taken;
    }
  }

  void Free(StorageId id, const Storage& storage) {
    if (storage.bytes < kMinReusedBytes) return;
    free_[storage.offset] = {storage.offset + AlignUp(storage.bytes), id};
  }

 private:
  struct Block {
    size_t end;
    StorageId last_user;
  };

  // The start of the smallest gap that is large enough. If there is none, the
  // arena must grow: from a gap at its end, if it has one.
  size_t BestFit(size_t bytes) const {
    size_t best = size_;
    size_t best_length = SIZE_MAX;
    for (auto block = free_.begin(); block != free_.end();) {
      const size_t start = block->first;
      size_t end = start;
      for (; block != free_.end() && block->first == end; ++block) {
        end = block->second.end;
      }
      if (end - start >= bytes && end - start < best_length) {
        best = start;
        best_length = end - start;
      } else if (end == size_ && best_length == SIZE_MAX) {
        best = start;
      }
    }
    return best;
  }

  // By offset. Neighbours stay apart, since each has its own last user.
  std::map<size_t, Block> free_;
  size_t size_ = 0;
};

// Whatever reused a collective's input would wait for the collective, and so
// for the slowest device. Keeps those inputs until its result is first read, by
// a handle that has to wait for it anyway.
void OutliveCollectives(const SsaGraph& graph,
                        std::vector<Lifetime>& lifetimes) {
  const int end = static_cast<int>(graph.ops.size());
  std::vector<int> next_read(graph.storages.size(), end - 1);
  for (int n = end; n-- > 0;) {
    const OpHandle& op = *graph.ops[n];
    int needed = op.device() == kManyDevices ? end - 1 : n;
    for (StorageId storage : graph.Writes(op)) {
      needed = std::min(needed, next_read[storage]);
    }
    for (StorageId storage : graph.Reads(op)) {
      next_read[storage] = n;
      Lifetime& lifetime = lifetimes[storage];
      lifetime.last_read = std::max(lifetime.last_read, needed);
    }
  }
}

}  // namespace

void PlanMemory(SsaGraph& graph) {
  std::vector<Lifetime> lifetimes = FindLifetimes(graph);
  OutliveCollectives(graph, lifetimes);

  std::vector<std::vector<StorageId>> born(graph.ops.size());
  std::vector<std::vector<StorageId>> dying(graph.ops.size());
  for (StorageId id = 0; id < graph.storages.size(); ++id) {
    if (graph.storages[id].kind == Storage::Kind::kTemporary &&
        lifetimes[id].first_write != Lifetime::kNever) {
      born[lifetimes[id].first_write].push_back(id);
      dying[lifetimes[id].last_use()].push_back(id);
    }
  }

  std::vector<Arena> arenas(graph.topology.size());
  for (size_t n = 0; n < graph.ops.size(); ++n) {
    for (StorageId id : born[n]) {
      arenas[graph.storages[id].device].Place(graph.storages[id]);
    }
    for (StorageId id : dying[n]) {
      arenas[graph.storages[id].device].Free(id, graph.storages[id]);
    }
    for (StorageId id : graph.Writes(*graph.ops[n])) {
      if (graph.storages[id].kind == Storage::Kind::kTemporary) {
        graph.unshared_bytes += AlignUp(graph.storages[id].bytes);
      }
    }
  }
  std::ranges::transform(arenas, graph.arena_bytes.begin(), &Arena::size);
}

}  // namespace weft::details
