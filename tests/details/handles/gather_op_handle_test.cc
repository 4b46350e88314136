#include "weft/details/handles/gather_op_handle.h"
#include "weft/details/handles/all_gather_op_handle.h"
#include "weft/tests/details/handles/handle_test.h"

namespace weft::details {
namespace {

TEST_P(HandleTest, GatherJoinsShardsInDeviceOrder) {
  for (int root = 0; root < devices(); ++root) {
    for (const auto& [shape, split] : SplitCases(devices())) {
      const Tensor whole = Counting({DataType::kFloat32, shape}, root);
      const Distributed from = Given(whole.type(), split, Shards(whole, split));
      const Distributed to = Result(from, Layout::On(root));
      graph_.Add<GatherOpHandle>(from, to);
      Fetch(to);
      EXPECT_EQ(RunGraph(), std::vector{whole}) << "root " << root;
    }
  }
}

TEST_P(HandleTest, AllGatherGivesEveryDeviceTheWhole) {
  for (const auto& [shape, split] : SplitCases(devices())) {
    const Tensor whole = Counting({DataType::kInt64, shape});
    const Distributed from = Given(whole.type(), split, Shards(whole, split));
    const Distributed to = Result(from, Layout::Replicated());
    graph_.Add<AllGatherOpHandle>(from, to);
    Fetch(to);
    EXPECT_EQ(RunGraph(), std::vector(devices(), whole));
  }
}

}  // namespace
}  // namespace weft::details
