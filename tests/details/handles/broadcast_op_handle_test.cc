#include "weft/details/handles/broadcast_op_handle.h"
#include "weft/details/handles/copy_op_handle.h"
#include "weft/tests/details/handles/handle_test.h"

namespace weft::details {
namespace {

TEST_P(HandleTest, BroadcastGivesEveryDeviceTheRootsValue) {
  for (int root = 0; root < devices(); ++root) {
    for (const TensorType& type :
         {TensorType{DataType::kFloat32, {20, 20}},
          TensorType{DataType::kInt64, {}}, TensorType{DataType::kUint8, {7}},
          TensorType{DataType::kFloat64, {3, 0}}}) {
      const Tensor value = Counting(type, root + 1);
      const Distributed from = Given(type, Layout::On(root), {value});
      const Distributed to = Result(from, Layout::Replicated());
      graph_.Add<BroadcastOpHandle>(graph_, from, to);
      Fetch(to);
      EXPECT_EQ(RunGraph(), std::vector(devices(), value)) << "root " << root;
    }
  }
}

TEST_P(HandleTest, BroadcastWritesNothingOnItsRoot) {
  const TensorType type{DataType::kFloat32, {4}};
  const int root = devices() - 1;
  const Distributed from = Given(type, Layout::On(root), {Counting(type)});
  graph_.Add<BroadcastOpHandle>(graph_, from,
                                Result(from, Layout::Replicated()));
  const std::vector<StorageId> written = graph_.Writes(*graph_.ops.back());
  EXPECT_EQ(written.size(), devices() - 1);
  for (StorageId id : written) EXPECT_NE(graph_.storages[id].device, root);
}

TEST_P(HandleTest, CopyPassesAValueRoundAllTheDevices) {
  const Tensor value = Counting({DataType::kInt32, {3, 500}});
  Distributed from = Given(value.type(), Layout::On(devices() - 1), {value});
  for (int device = 0; device < devices() - 1; ++device) {
    const Distributed to = Result(from, Layout::On(device));
    graph_.Add<CopyOpHandle>(from, to);
    from = to;
  }
  Fetch(from);
  EXPECT_EQ(RunGraph(), std::vector{value});
}

}  // namespace
}  // namespace weft::details
