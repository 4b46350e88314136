#include "weft/details/handles/scatter_op_handle.h"
#include "weft/details/handles/feed_op_handle.h"
#include "weft/details/handles/local_copy_op_handle.h"
#include "weft/tests/details/handles/handle_test.h"

namespace weft::details {
namespace {

TEST_P(HandleTest, ScatterGivesEachDeviceItsRows) {
  for (int root = 0; root < devices(); ++root) {
    for (const auto& [shape, split] : SplitCases(devices())) {
      const Tensor whole = Counting({DataType::kFloat32, shape}, root);
      const Distributed from = Given(whole.type(), Layout::On(root), {whole});
      const Distributed to = Result(from, split);
      graph_.Add<ScatterOpHandle>(from, to);
      Fetch(to);
      EXPECT_EQ(RunGraph(), Shards(whole, split)) << "root " << root;
    }
  }
}

TEST_P(HandleTest, FeedGivesEachDeviceItsRows) {
  for (const auto& [shape, split] : SplitCases(devices())) {
    const Tensor whole = Counting({DataType::kInt64, shape});
    const Distributed to = graph_.AddValue("x", whole.type(), split);
    for (int device = 0; device < devices(); ++device) {
      graph_.Add<FeedOpHandle>(0, to, device);
    }
    graph_.feeds = {"x"};
    feeds_ = {{"x", whole}};
    Fetch(to);
    EXPECT_EQ(RunGraph(), Shards(whole, split));
  }
}

TEST_P(HandleTest, SliceTakesRowsFromTheDevicesOwnCopy) {
  for (const auto& [shape, split] : SplitCases(devices())) {
    const TensorType type{DataType::kFloat64, shape};
    std::vector<Tensor> copies;
    std::vector<Tensor> expected;
    for (int device = 0; device < devices(); ++device) {
      copies.push_back(Counting(type, 1000 * device));
      expected.push_back(Shards(copies.back(), split)[device]);
    }
    const Distributed from = Given(type, Layout::Replicated(), copies);
    const Distributed to = Result(from, split);
    for (int device = 0; device < devices(); ++device) {
      graph_.Add<SliceOpHandle>(from, to, device);
    }
    Fetch(to);
    EXPECT_EQ(RunGraph(), expected);
  }
}

}  // namespace
}  // namespace weft::details
