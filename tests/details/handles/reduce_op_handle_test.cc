#include "weft/details/handles/reduce_op_handle.h"
#include "weft/details/handles/reduce_scatter_op_handle.h"
#include "weft/tests/details/handles/handle_test.h"

namespace weft::details {
namespace {

using enum Reduction;

TEST_P(HandleTest, ReduceCombinesTheTermsOnAnyRoot) {
  for (int root = 0; root < devices(); ++root) {
    for (Reduction reduction : {kSum, kMin, kMax}) {
      const TensorType type{DataType::kFloat32, {20, 20}};
      const std::vector<Tensor> terms = Terms(type, devices());
      const Distributed from = Given(type, Layout::Partial(reduction), terms);
      const Distributed to = Result(from, Layout::On(root));
      graph_.Add<ReduceOpHandle>(from, to);
      Fetch(to);
      EXPECT_EQ(RunGraph(), std::vector{Combined(terms, reduction)})
          << StrCat(reduction, " on ", root);
    }
  }
}

TEST_P(HandleTest, ReduceKeepsTermsThatAreReadLater) {
  const TensorType type{DataType::kInt64, {300}};
  std::vector<Tensor> expected = Terms(type, devices());
  const Distributed from = Given(type, Layout::Partial(kSum), expected);
  const Distributed to = Result(from, Layout::On(devices() - 1));
  graph_.Add<ReduceOpHandle>(from, to);
  Fetch(from);
  Fetch(to);
  expected.push_back(Combined(expected, kSum));
  EXPECT_EQ(RunGraph(), expected);
}

TEST_P(HandleTest, ReduceScatterGivesEachDeviceItsRowsOfTheSum) {
  for (const auto& [shape, split] : SplitCases(devices())) {
    const TensorType type{DataType::kFloat64, shape};
    const std::vector<Tensor> terms = Terms(type, devices());
    const Distributed from = Given(type, Layout::Partial(kSum), terms);
    const Distributed to = Result(from, split);
    graph_.Add<ReduceScatterOpHandle>(from, to);
    Fetch(to);
    EXPECT_EQ(RunGraph(), Shards(Combined(terms, kSum), split));
  }
}

}  // namespace
}  // namespace weft::details
