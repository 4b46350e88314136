// Training with compressed gradients, on threads that stand for processes.

#include <cstdint>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "weft/framework/io/checkpoint.h"
#include "weft/framework/parallel_executor.h"
#include "weft/framework/training/training.h"
#include "weft/platform/backends.h"
#include "weft/tests/support/processes.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

using enum DataType;
using Group = const std::shared_ptr<ProcessGroup>&;

constexpr int64_t kRows = 7;
constexpr int64_t kIn = 40;
constexpr int64_t kOut = 50;
constexpr const char* kResidual = "weft.residual/w";

TensorMap Feeds() {
  return {{"x", RandomTensor({kFloat32, {kRows, kIn}}, 1)},
          {"y", RandomTensor({kFloat32, {kRows, kOut}}, 2)}};
}

Program Descend(const Program& model, const TensorMap& feeds) {
  return MakeTraining(model, BuiltinOps(), feeds,
                      {.loss = "loss",
                       .optimizer = {Optimizer::kSgd, /*learning_rate=*/1}})
      .program;
}

// The loss is sum((x w + b) * y), so the gradients are the same at every step.
Program Linear() {
  Program model;
  model.AddInput({"x", kFloat32, {"batch", kIn}});
  model.AddInput({"y", kFloat32, {"batch", kOut}});
  model.AddPersistent({"w", Tensor::Filled({kFloat32, {kIn, kOut}}, 0)});
  model.AddPersistent({"b", Tensor::Filled({kFloat32, {kOut}}, 0)});
  model.AddOp({"Gemm", {"x", "w", "b"}, {"h"}});
  model.AddOp({"Mul", {"h", "y"}, {"terms"}});
  model.AddOp({"ReduceSum", {"terms"}, {"loss"}, {{"keepdims", int64_t{0}}}});
  model.AddOutput("loss");
  return Descend(model, Feeds());
}

// Where exact steps take w: to -steps x^T y.
Tensor WeightsAfter(int steps) {
  const TensorMap feeds = Feeds();
  const auto x = feeds.at("x").elements<float>();
  const auto y = feeds.at("y").elements<float>();
  std::vector<float> w(kIn * kOut);
  for (int64_t i = 0; i < kIn * kOut; ++i) {
    for (int64_t row = 0; row < kRows; ++row) {
      w[i] -= static_cast<float>(steps) * x[row * kIn + i / kOut] *
              y[row * kOut + i % kOut];
    }
  }
  return Tensor::Of<float>({kIn, kOut}, w);
}

// Where w would be if nothing were left unsent.
Tensor Settled(const TensorMap& values) {
  Tensor w = values.at("w").Clone();
  const auto residual = values.at(kResidual).elements<float>();
  for (size_t i = 0; i < residual.size(); ++i) {
    w.elements<float>()[i] -= residual[i];
  }
  return w;
}

struct Setting {
  const char* devices;
  ReduceStrategy reduce;
};

void PrintTo(const Setting& setting, std::ostream* out) {
  *out << setting.devices
       << (setting.reduce == ReduceStrategy::kReduce ? " reduce"
                                                     : " all_reduce");
}

class Compressed : public ::testing::TestWithParam<Setting> {
 protected:
  struct Outcome {
    TensorMap values;
    uint64_t bytes_sent;
  };

  // Only rank 0 is given `from`.
  static Outcome Train(Group group, const char* compression, int steps,
                       const TensorMap& from = {}) {
    const Program program = Linear();
    Scope scope;
    if (!from.empty() && group->rank() == 0) {
      RestoreCheckpoint({from}, program, scope);
    }
    ParallelExecutor executor(program, scope,
                              {.devices = ParsePlaces(GetParam().devices),
                               .processes = group,
                               .compression = ParseCompression(compression),
                               .threads = 1,
                               .reduce = GetParam().reduce});
    for (int step = 0; step < steps; ++step) executor.Run(Feeds());
    Outcome outcome = {{}, executor.BytesSent()};
    executor.BroadcastPersistents();
    for (const std::string& name : scope.Names()) {
      outcome.values[name] = scope.Get(name);
    }
    return outcome;
  }
};

INSTANTIATE_TEST_SUITE_P(
    Processes, Compressed,
    ::testing::Values(Setting{"cpu", ReduceStrategy::kAllReduce},
                      Setting{"cpu:0-1", ReduceStrategy::kReduce},
                      Setting{"sim:0-1", ReduceStrategy::kAllReduce},
                      Setting{"sim", ReduceStrategy::kReduce}));

TEST_P(Compressed, SendsFewerBytesOfMatricesAndLeavesVectorsExact) {
  OnProcesses(2, [](Group group) {
    const Outcome exact = Train(group, "none", 1);
    // Under reduce, rank 0 owns w, and its own term goes nowhere.
    const bool sends =
        GetParam().reduce == ReduceStrategy::kAllReduce || group->rank() == 1;
    const auto train = [&](const char* compression, uint64_t bytes_of_w) {
      const auto [values, bytes_sent] = Train(group, compression, 1);
      EXPECT_EQ(exact.bytes_sent - bytes_sent,
                sends ? 4 * kIn * kOut - bytes_of_w : 0);
      EXPECT_EQ(values.at("b"), exact.values.at("b"));
      EXPECT_NE(values.at("w"), exact.values.at("w"));
      return values.at("w");
    };
    // Two terms and their sum, each under 4, are rounded to 11 or 8 bits.
    EXPECT_THAT(train("float16", 2 * kIn * kOut),
                TensorNear(WeightsAfter(1), 3 * 0x1p-10));
    EXPECT_THAT(train("bfloat16", 2 * kIn * kOut),
                TensorNear(WeightsAfter(1), 3 * 0x1p-7));
    train("topk:0.01", 8 * kIn * kOut / 100);
  });
}

TEST_P(Compressed, TopKLosesNothingWhenResumedWithAnotherNumberOfProcesses) {
  TensorMap saved;
  int steps = 0;
  for (int processes : {2, 3, 2}) {
    steps += 3;
    OnProcesses(processes, [&, from = saved](Group group) {
      const TensorMap values = Train(group, "topk:0.1", 3, from).values;
      EXPECT_THAT(values.at("w"),
                  ::testing::Not(TensorNear(WeightsAfter(steps), 0.1)));
      EXPECT_THAT(Settled(values), TensorNear(WeightsAfter(steps), 1e-4));
      if (group->rank() == 0) saved = values;
    });
  }
  // One process sends nothing, and leaves the residual for a later run.
  OnProcesses(1, [&](Group group) {
    const TensorMap values = Train(group, "topk:0.1", 1, saved).values;
    EXPECT_THAT(Settled(values), TensorNear(WeightsAfter(steps + 1), 1e-4));
  });
}

TEST(Compression, GivesASparseGradientNoResidual) {
  Program model;
  model.AddInput({"ids", kInt64, {"batch"}});
  model.AddPersistent({"table", Tensor::Filled({kFloat32, {1000, 2}}, 0)});
  model.AddOp({"Gather", {"table", "ids"}, {"rows"}});
  model.AddOp({"ReduceSum", {"rows"}, {"loss"}, {{"keepdims", int64_t{0}}}});
  model.AddOutput("loss");
  const TensorMap feeds = {{"ids", Tensor::Of<int64_t>({4}, {0, 1, 1, 2})}};
  const Program program = Descend(model, feeds);
  OnProcesses(2, [&](Group group) {
    Scope scope;
    ParallelExecutor executor(program, scope,
                              {.devices = ParsePlaces("cpu"),
                               .processes = group,
                               .compression = ParseCompression("topk:0.001")});
    executor.Run(feeds);
    EXPECT_EQ(executor.Run(feeds)[0], Tensor::Filled({kFloat32, {}}, -12));
    EXPECT_FALSE(scope.Has("weft.residual/table"));
  });
}

TEST(Compression, RefusesTheCallersOwnCommunicator) {
  OnProcesses(2, [](Group group) {
    ThreadPool pool(1);
    const auto devices = OpenDevices(ParsePlaces("cpu:0-1"), 0);
    const ExecutorOptions options = {
        .devices = ParsePlaces("cpu"),
        .processes = group,
        .communicator = OpenCommunicator(devices, pool),
        .compression = ParseCompression("float16")};
    Scope scope;
    EXPECT_THAT([&] { ParallelExecutor(Linear(), scope, options); },
                ThrowsError(ErrorCode::kInvalidArgument, "cannot compress"));
  });
}

TEST(Compression, LeavesExactAGradientThatIsSummedForTwoDevices) {
  Program program;
  program.AddInput({"x", kFloat32, {"batch", kIn, kOut}});
  const Tensor zeros = Tensor::Filled({kFloat32, {kIn, kOut}}, 0);
  program.AddPersistent({.name = "w", .initial = zeros, .device = 0});
  program.AddPersistent({.name = "v", .initial = zeros, .device = 1});
  program.AddOp(
      {"Constant", {}, {"axes"}, {{"value", Tensor::Of<int64_t>({1}, {0})}}});
  program.AddOp(
      {"ReduceSum", {"x", "axes"}, {"w.grad"}, {{"keepdims", int64_t{0}}}});
  program.AddOp({"Max", {"w", "w.grad"}, {"w"}});
  program.AddOp({"Max", {"v", "w.grad"}, {"v"}});
  OnProcesses(2, [&](Group group) {
    Scope scope;
    ParallelExecutor executor(program, scope,
                              {.devices = ParsePlaces("cpu"),
                               .processes = group,
                               .compression = ParseCompression("topk")});
    executor.Run({{"x", Tensor::Filled({kFloat32, {2, kIn, kOut}}, 1)}});
    EXPECT_EQ(scope.Get(group->rank() == 0 ? "w" : "v"),
              Tensor::Filled(zeros.type(), 2));
  });
}

TEST(Compression, RefusesABadFractionAndAResidualThatDoesNotFit) {
  Scope scope;
  EXPECT_THAT(
      [&] {
        ParallelExecutor(Linear(), scope,
                         {.compression = {Compression::Kind::kTopK, 0}});
      },
      ThrowsError(ErrorCode::kInvalidArgument, "at most 1"));

  const Program program = Linear();
  Checkpoint checkpoint;
  for (const Persistent& persistent : program.persistents()) {
    checkpoint.values[persistent.name] = persistent.initial;
  }
  const auto restore = [&] { RestoreCheckpoint(checkpoint, program, scope); };
  checkpoint.values[kResidual] = checkpoint.values.at("b");
  EXPECT_THAT(restore, ThrowsError(ErrorCode::kInvalidArgument, "and not"));
  checkpoint.values["weft.residual/v"] = checkpoint.values.at("w");
  EXPECT_THAT(restore, ThrowsError(ErrorCode::kInvalidArgument, "an extra"));
}

}  // namespace
}  // namespace weft
