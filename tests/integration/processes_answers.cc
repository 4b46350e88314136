// Several processes give the one-device answer.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/tests/integration/processes_test.h"
#include "weft/tests/integration/random_programs.h"

namespace weft::known_faults {
namespace {

using enum ErrorCode;
using ::testing::Combine;
using ::testing::ElementsAre;
using ::testing::Pair;
using ::testing::Values;

INSTANTIATE_TEST_SUITE_P(On, ProcessesTest,
                         Combine(Values(Backend::kCpu, Backend::kSim),
                                 Values(ReduceStrategy::kAllReduce,
                                        ReduceStrategy::kReduce)));

TEST(Processes, RandomProgramsGiveTheOneDeviceAnswer) {
  for (int processes : {2, 3}) {
    OnProcesses(processes, [](const auto& group) {
      TryRandomPrograms(kSanitized ? 15 : 60, group);
    });
  }
}

// With 2 rows some shards are empty, and 1 row leaves all state in rank 0.
TEST_P(ProcessesTest, TrainingFollowsTheInterpreterAtAnyBatchSize) {
  OnEach({2, 1, 1}, [](int, const ExecutorOptions& options) {
    const Training training = Perceptron(
        {96, 96, 3},
        {.optimizer = {.kind = Optimizer::kMomentum, .clip_norm = 1}});
    Scope reference;
    Scope scope;
    ParallelExecutor executor(training.program, scope, options);
    for (int64_t rows : {9, 9, 2, 1, 9, 1}) {
      const TensorMap feeds = Batch(training, rows, rows);
      EXPECT_THAT(executor.Run(feeds)[0],
                  TensorNear(Interpret(training.program, options.ops, reference,
                                       feeds)[0],
                             1e-4));
    }
    executor.BroadcastPersistents();
    for (const auto& [name, value] : Snapshot(reference)) {
      EXPECT_THAT(scope.Get(name), TensorNear(value, 1e-4)) << name;
    }
    EXPECT_GT(executor.BytesSent(), 0);
  });
}

TEST(Processes, EachReadsTheRowsOfItsDevices) {
  OnEach({"cpu:0", "cpu:0-1"}, [](int rank, const ExecutorOptions& options) {
    Scope scope;
    const ParallelExecutor executor(
        Parse("input x: float32[n]\n y = Neg(x)\n output y"), scope, options);
    EXPECT_THAT(executor.LocalRows(8), rank == 0 ? Pair(0, 3) : Pair(3, 8));
    EXPECT_THAT(executor.LocalRows(1), rank == 0 ? Pair(0, 1) : Pair(1, 1));
    EXPECT_THAT([&] { executor.LocalRows(-1); },
                ThrowsError(kInvalidArgument, "-1 rows"));
  });
}

TEST_P(ProcessesTest, PersistentsStartFromThoseOfRankZero) {
  OnEach({1, 1}, [](int rank, const ExecutorOptions& options) {
    const Program program = Parse(StrCat(R"(
      input x: float32[n]
      parameter a = float32[] filled )",
                                         1 + rank, R"(
      parameter b = float32[] filled 0
      y = Mul(x, a)
      y = Add(y, b)
      output y
    )"));
    Scope scope;
    if (rank == 0) scope.Set("b", Scalar(10));
    ParallelExecutor executor(program, scope, options);
    const TensorMap feeds = {{"x", Floats({1, 2})}};
    EXPECT_EQ(executor.Run(feeds)[0], Floats({11, 12}));

    if (rank == 0) scope.Set("a", Scalar(3));
    executor.BroadcastPersistents();
    EXPECT_EQ(executor.Run(feeds)[0], Floats({13, 16}));
  });
}

TEST(Processes, PersistentsThatNeedSeveralRoundsAllArrive) {
  OnEach({"cpu:0", "cpu:0"}, [](int rank, const ExecutorOptions& options) {
    Program program;
    for (const int64_t size : {3, 5'000'000, 0, 7}) {
      Tensor initial({DataType::kUint8, {4, size}});
      if (size > 0) std::memset(initial.data(), 1 + rank, initial.bytes());
      program.AddPersistent({StrCat('w', size), initial});
    }
    Scope scope;
    const ParallelExecutor executor(program, scope, options);
    for (const auto& [name, value] : Snapshot(scope)) {
      const std::string_view bytes(static_cast<const char*>(value.data()),
                                   value.bytes());
      EXPECT_TRUE(bytes == std::string(bytes.size(), 1)) << name;
    }
  });
}

TEST_P(ProcessesTest, WhatOneProcessKeepsIsBroughtWhenItIsNeeded) {
  OnEach({1, 1}, [](int rank, const ExecutorOptions& options) {
    Program adding;
    adding.AddInput({"x", DataType::kFloat32, {"n"}});
    adding.AddPersistent({.name = "total", .initial = Scalar(0), .device = 1});
    adding.AddOp({"ReduceSum", {"x"}, {"sum"}, {{"keepdims", 0}}});
    adding.AddOp({"Add", {"total", "sum"}, {"total"}});
    Scope scope;
    ParallelExecutor adder(adding, scope, options);
    ParallelExecutor reader(Parse(R"(
      input x: float32[n]
      buffer total = float32[] filled 0
      y = Mul(x, total)
      output y
    )"),
                            scope, options);

    const TensorMap feeds = {{"x", Floats({1, 2})}};
    for (const float total : {3.0F, 6.0F}) {
      adder.Run(feeds);
      EXPECT_EQ(reader.Run(feeds)[0], Floats({total, 2 * total}));
    }
    adder.Run(feeds);
    if (rank == 0) {
      EXPECT_THAT([&] { scope.Get("total"); },
                  ThrowsError(kUnavailable, "BroadcastPersistents()"));
    }
    adder.BroadcastPersistents();
    EXPECT_EQ(scope.Get("total"), Scalar(9));
  });
}

TEST_P(ProcessesTest, EachDeviceKeepsTheRowsThatItWasGiven) {
  OnEach({1, 2}, [](int rank, const ExecutorOptions& options) {
    Scope scope;
    ParallelExecutor executor(Parse(R"(
      input x: float32[n]
      input factor: float32[]
      y = Mul(x, factor)
      sum = ReduceSum(x) {keepdims = 0}
      output y, sum
    )"),
                              scope, options);
    const std::vector<Tensor> x = {Floats({1, 2, 3}), Floats({}), Floats({4})};
    const std::vector<Tensor> y = {Floats({2, 4, 6}), Floats({}), Floats({8})};
    const std::vector<Lod> lods = {{{0, 1, 3}}, {{0, 0}}, {{0, 1}}};
    const std::vector<int> own = rank == 0 ? std::vector{0} : std::vector{1, 2};
    for (const bool ragged : {false, true}) {
      std::vector<TensorMap> feeds;
      std::vector<std::vector<Tensor>> expected;
      for (int device : own) {
        const Lod lod = ragged ? lods[device] : Lod();
        feeds.push_back({{"x", x[device].WithLod(lod)}, {"factor", Scalar(2)}});
        expected.push_back({y[device].WithLod(lod), Scalar(10)});
      }
      EXPECT_EQ(executor.RunPerDevice(feeds), expected);
    }
  });
}

TEST_P(ProcessesTest, TheSparseRowsOfAllDevicesAddUp) {
  OnEach({1, 1, 1}, [](int rank, const ExecutorOptions& options) {
    Scope scope;
    ParallelExecutor executor(Parse(R"(
      input x: float32[4]
      parameter w = float32[4] filled 10
      lr = Constant() {value_float = 0.5}
      w = weft.Sgd(w, x, lr)
      output w
    )"),
                              scope, options);
    const std::vector<Tensor> x = {Floats({1, 2, 3}).WithRows({{1, 1, 3}, 4}),
                                   Floats({}).WithRows({{}, 4}),
                                   Floats({4, 6}).WithRows({{3, 0}, 4})};
    EXPECT_THAT(executor.RunPerDevice({{{"x", x[rank]}}}),
                ElementsAre(ElementsAre(Floats({7, 8.5, 10, 6.5}))));
  });
}

TEST(Processes, TheCpusOfEachShareOneCopyOfTheParameters) {
  OnEach({"cpu:0-1", "cpu:0-2"}, [](int, const ExecutorOptions& options) {
    const Training training =
        Perceptron({128, 128}, {.optimizer = {.kind = Optimizer::kSgd}});
    const PlanReport plan =
        ExplainPlan(training.program, options, Batch(training, 10));
    EXPECT_EQ(plan.devices.size(), 5);
    std::vector<int> updaters;
    for (const PlanReport::Handle& handle : plan.handles) {
      if (handle.type == "weft.Sgd") updaters.push_back(handle.device);
    }
    std::ranges::sort(updaters);
    EXPECT_THAT(updaters, ElementsAre(0, 0, 2, 2));  // A weight and a bias.
  });
}

// For processes with one CPU device each.
class CountingCommunicator final : public Communicator {
 public:
  explicit CountingCommunicator(ProcessGroup& group) : group_(group) {}

  std::string name() const override { return "counting"; }
  Stream* stream() override { return nullptr; }
  uint64_t bytes_sent() const override { return calls_; }

  void Run(std::span<const Collective> group) override {
    ++calls_;
    group_.Run(group, [] {});
  }

 private:
  ProcessGroup& group_;
  uint64_t calls_ = 0;
};

TEST(Processes, AnEmbeddersCommunicatorIsNotLeftWaitingForOneThatFailed) {
  OnEach({"cpu:0", "cpu:0"}, [](int, ExecutorOptions options) {
    options.communicator =
        std::make_shared<CountingCommunicator>(*options.processes);
    options.ops = WithProbe([](int64_t, float first) {
      if (first < 0) Fail(kFailed, "negative");
    });
    const Program program = Parse(R"(
      input x: float32[n]
      h = Probe(x)
      sum = ReduceSum(h) {keepdims = 0}
      output sum
    )");
    Scope scope;
    ParallelExecutor executor(program, scope, options);
    EXPECT_THAT([&] { executor.Run({{"x", Floats({1, -2})}}); },
                ThrowsError(kFailed, "negative"));
    EXPECT_EQ(executor.Run({{"x", Floats({1, 2})}})[0], Scalar(3));
    EXPECT_EQ(executor.BytesSent(), 1);

    options.devices = ParsePlaces("sim:0");
    EXPECT_THAT([&] { ParallelExecutor(program, scope, options); },
                ThrowsError(kInvalidArgument, "'counting' needs a stream"));
  });
}

}  // namespace
}  // namespace weft::known_faults
