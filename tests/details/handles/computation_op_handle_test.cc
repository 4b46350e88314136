#include "weft/details/handles/computation_op_handle.h"

#include <algorithm>

#include "weft/tests/details/handles/handle_test.h"

namespace weft::details {
namespace {

// Reverses its input, by way of scratch memory, and refuses negative numbers.
OpDef ReverseOp() {
  return {.type = "Reverse", .cpu = [](PrepareContext& prepare) -> Kernel {
            prepare.scratch_bytes = prepare.inputs[0].bytes();
            return [size = prepare.inputs[0].size()](const KernelContext& run) {
              auto* saved = static_cast<float*>(run.scratch);
              std::copy_n(run.input<float>(0), size, saved);
              if (saved[0] < 0) Fail(ErrorCode::kInvalidArgument, "negative");
              std::reverse_copy(saved, saved + size, run.output<float>(0));
            };
          }};
}

Distributed Compute(SsaGraph& graph, const OpDef& def, const Distributed& x) {
  Distributed y = graph.AddValue("y", x.type, x.layout);
  const auto computation = std::make_shared<const Computation>(
      Computation{&def,
                  {.inputs = {x.type}, .outputs = {x.type}},
                  "flip",
                  "Reverse 'flip'"});
  for (VarId var : y.present()) {
    const int device = graph.vars[var].device;
    graph.Add<ComputationOpHandle>(graph, computation, device,
                                   std::vector{x.parts[device]},
                                   std::vector{var});
  }
  return y;
}

TEST_P(HandleTest, ComputationRunsItsKernelOnEachDevicesShard) {
  OpDef def = ReverseOp();
  for (const bool in_place : {false, true}) {
    if (in_place) def.in_place = {{0, 0}};
    const Tensor whole = Counting({DataType::kFloat32, {4001}});
    const Layout split = Layout::EvenSplit(0, 4001, devices());
    Fetch(
        Compute(graph_, def, Given(whole.type(), split, Shards(whole, split))));

    std::vector<Tensor> expected = Shards(whole, split);
    for (Tensor& shard : expected)
      std::ranges::reverse(shard.elements<float>());
    EXPECT_EQ(RunGraph(), expected);
  }
}

TEST_P(HandleTest, AKernelsErrorNamesTheOpAndTheDevice) {
  const OpDef def = ReverseOp();
  const Tensor x = Counting({DataType::kFloat32, {3}}, -1);
  const int device = devices() - 1;
  const Place place = graph_.topology.places[device];
  Fetch(Compute(graph_, def, Given(x.type(), Layout::On(device), {x})));
  EXPECT_THAT([&] { RunGraph(); },
              ThrowsError(ErrorCode::kInvalidArgument,
                          StrCat("Reverse 'flip' on ", place, ": negative")));
}

TEST(ComputationOpHandleTest, RefusesADeviceThatTheOpHasNoKernelFor) {
  const OpDef def = ReverseOp();
  SsaGraph graph({ParsePlaces("cuda:1")});
  const Distributed x =
      graph.AddValue("x", {DataType::kFloat32, {3}}, Layout::On(0));
  EXPECT_THAT([&] { Compute(graph, def, x); },
              ThrowsError(ErrorCode::kUnsupported, "no kernel for cuda:1"));
}

}  // namespace
}  // namespace weft::details
