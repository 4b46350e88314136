#include "weft/details/passes/bucket_collectives.h"

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/details/handles/fused_op_handle.h"
#include "weft/details/planning_constants.h"

namespace weft::details {
namespace {

// The collectives of one kind that are waiting for others to join them.
class Bucket {
 public:
  Bucket(SsaGraph& graph, std::string_view kind, size_t capacity)
      : graph_(graph),
        kind_(kind),
        capacity_(capacity),
        is_input_(graph.storages.size()),
        is_output_(graph.storages.size()) {}

  // Called for each handle in order. Changes none that comes later.
  void Visit(size_t position) {
    const OpHandle& op = *graph_.ops[position];
    if (!members_.empty() && MustPrecede(op)) Close();
    if (op.kind() != kind_) return;

    const size_t bytes = graph_.vars[op.outputs()[0]].type.bytes();
    if (bytes >= capacity_) return Close();
    members_.push_back(position);
    bytes_ += bytes;
    Mark(op, true);
    if (bytes_ >= capacity_ || members_.size() == kMaxBucketMembers) Close();
  }

  // Leaves null where all members but the last were.
  void Close() {
    for (size_t position : members_) Mark(*graph_.ops[position], false);
    if (members_.size() > 1) {
      FusedOpHandle::Members fused;
      for (size_t position : members_) {
        fused.emplace_back(
            static_cast<CollectiveOpHandle*>(graph_.ops[position].release()));
      }
      graph_.ops[members_.back()] =
          std::make_unique<FusedOpHandle>(std::move(fused));
    }
    members_.clear();
    bytes_ = 0;
  }

 private:
  StorageId StorageOf(VarId var) const { return graph_.vars[var].storage; }

  void Mark(const OpHandle& op, bool is_member) {
    for (VarId var : op.inputs()) is_input_[StorageOf(var)] = is_member;
    for (VarId var : op.outputs()) is_output_[StorageOf(var)] = is_member;
  }

  bool MustPrecede(const OpHandle& op) const {
    auto is_result = [this](VarId var) {
      return var != kNoVar && is_output_[StorageOf(var)];
    };
    auto is_in_use = [this](VarId var) {
      return is_input_[StorageOf(var)] || is_output_[StorageOf(var)];
    };
    return std::ranges::any_of(op.inputs(), is_result) ||
           std::ranges::any_of(op.outputs(), is_in_use);
  }

  SsaGraph& graph_;
  std::string_view kind_;
  size_t capacity_;

  std::vector<size_t> members_;  // Positions in the graph's order.
  size_t bytes_ = 0;
  std::vector<bool> is_input_;  // Of a member, by storage.
  std::vector<bool> is_output_;
};

}  // namespace

void BucketCollectives(SsaGraph& graph, size_t bucket_bytes) {
  for (std::string_view kind : {"all_reduce", "reduce", "broadcast"}) {
    Bucket bucket(graph, kind, bucket_bytes);
    for (size_t n = 0; n < graph.ops.size(); ++n) bucket.Visit(n);
    bucket.Close();
    std::erase(graph.ops, nullptr);
  }
}

}  // namespace weft::details
