#include "weft/details/passes/work_in_place.h"

#include <algorithm>
#include <numeric>

#include "weft/details/passes/lifetimes.h"

namespace weft::details {
namespace {

class Merger {
 public:
  explicit Merger(SsaGraph& graph)
      : graph_(graph),
        lifetimes_(FindLifetimes(graph)),
        merged_into_(graph.storages.size()) {
    std::iota(merged_into_.begin(), merged_into_.end(), 0);
  }

  void Run() {
    for (const auto& op : graph_.ops) {
      if (op->kind() == "store") MergeStore(*op);
    }
    for (const auto& op : graph_.ops) MergeTemporaries(*op);

    for (VarHandle& var : graph_.vars) var.storage = merged_into_[var.storage];
    std::erase_if(graph_.ops, [this](const auto& op) {
      return op->kind() == "store" && graph_.Reads(*op) == graph_.Writes(*op);
    });
  }

 private:
  // A storage is merged only into one that never is, so one step finds it.
  StorageId StorageOf(VarId var) const {
    return merged_into_[graph_.vars[var].storage];
  }

  bool Is(Storage::Kind kind, StorageId storage) const {
    return graph_.storages[storage].kind == kind &&
           graph_.storages[storage].bytes > 0;
  }

  void MergeStore(const OpHandle& store) {
    const StorageId from = StorageOf(store.inputs()[0]);
    const StorageId to = StorageOf(store.outputs()[0]);
    if (Is(Storage::Kind::kTemporary, from) &&
        Is(Storage::Kind::kPersistent, to) && CanReplace(from, to)) {
      merged_into_[from] = to;
    }
  }

  void MergeTemporaries(const OpHandle& op) {
    for (size_t j = 0; j < op.outputs().size(); ++j) {
      const StorageId result = StorageOf(op.outputs()[j]);
      if (!op.Writes(j) || !Is(Storage::Kind::kTemporary, result)) continue;
      for (size_t i = 0; i < op.inputs().size(); ++i) {
        if (op.inputs()[i] == kNoVar || !op.MayOverwrite(i, j)) continue;
        const StorageId old = StorageOf(op.inputs()[i]);
        if (Is(Storage::Kind::kTemporary, old) && !IsOutput(op, old) &&
            CanReplace(result, old)) {
          merged_into_[result] = old;
          lifetimes_[old].last_read = lifetimes_[result].last_use();
          break;
        }
      }
    }
  }

  bool IsOutput(const OpHandle& op, StorageId storage) const {
    return std::ranges::any_of(
        op.outputs(), [&](VarId var) { return StorageOf(var) == storage; });
  }

  // Whether the handle that writes `result` could write it to `old` instead.
  bool CanReplace(StorageId result, StorageId old) const {
    const int writer = lifetimes_[result].first_write;
    const int last_read = lifetimes_[old].last_read;
    if (last_read != writer) return last_read < writer;

    const OpHandle& op = *graph_.ops[writer];
    size_t j = 0;
    while (StorageOf(op.outputs()[j]) != result) ++j;
    const TensorType& type = graph_.vars[op.outputs()[j]].type;
    for (size_t i = 0; i < op.inputs().size(); ++i) {
      const VarId input = op.inputs()[i];
      if (input != kNoVar && StorageOf(input) == old &&
          !(op.MayOverwrite(i, j) && graph_.vars[input].type == type)) {
        return false;
      }
    }
    return true;
  }

  SsaGraph& graph_;
  std::vector<Lifetime> lifetimes_;
  std::vector<StorageId> merged_into_;
};

}  // namespace

void WorkInPlace(SsaGraph& graph) { Merger(graph).Run(); }

}  // namespace weft::details
