#include "weft/details/handles/fetch_op_handle.h"
#include "weft/tests/details/handles/handle_test.h"

namespace weft::details {
namespace {

TEST_P(HandleTest, FetchReturnsEachDevicesOwnPart) {
  for (const TensorType& type :
       {TensorType{DataType::kFloat32, {20, 20}},
        TensorType{DataType::kInt8, {3}}, TensorType{DataType::kInt64, {}},
        TensorType{DataType::kBool, {0, 2}}}) {
    std::vector<Tensor> parts;
    parts.reserve(devices());
    for (int d = 0; d < devices(); ++d) parts.push_back(Counting(type, 10 * d));
    Fetch(Given(type, Layout::Partial(Reduction::kSum), parts));
    EXPECT_EQ(RunGraph(), parts);
  }
}

TEST_P(HandleTest, FetchHappensBeforeItsVariablesMemoryIsReused) {
  const TensorType type{DataType::kFloat32, {4096}};
  std::vector<Tensor> values;
  for (int i = 0; i < 8; ++i) {
    values.push_back(Counting(type, i));
    Fetch(Given(type, Layout::On(devices() - 1), {values.back()}));
  }
  EXPECT_EQ(RunGraph(), values);
}

TEST_P(HandleTest, TwoFetchesOfOneVariableDoNotShareMemory) {
  const Tensor value = Counting({DataType::kInt32, {5}});
  const Distributed given = Given(value.type(), Layout::On(0), {value});
  Fetch(given);
  Fetch(given);
  const std::vector<Tensor> results = RunGraph();
  EXPECT_EQ(results, std::vector(2, value));
  EXPECT_NE(results[0].data(), results[1].data());
}

}  // namespace
}  // namespace weft::details
