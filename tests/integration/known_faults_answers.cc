// Ways in which several devices have given another answer than one.

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/tests/integration/known_faults.h"

namespace weft::known_faults {
namespace {

using enum ReduceStrategy;
using ::testing::Each;
using ::testing::ElementsAre;

// For the tests of all three files.
INSTANTIATE_TEST_SUITE_P(
    On, KnownFaultTest,
    ::testing::Combine(::testing::Values(Backend::kCpu, Backend::kSim),
                       ::testing::Values(kAllReduce, kReduce)),
    [](const ::testing::TestParamInfo<KnownFaultTest::ParamType>& info) {
      return StrCat(std::get<0>(info.param), std::get<1>(info.param) == kReduce
                                                 ? "_reduce"
                                                 : "_all_reduce");
    });

// Subtracts each gradient of "loss" from its parameter.
Training Descent(std::string_view model, const TensorMap& feeds,
                 std::optional<double> clip_norm = {}) {
  return MakeTraining(ParseProgram(model), BuiltinOps(), feeds,
                      {.loss = "loss",
                       .optimizer = {.kind = Optimizer::kSgd,
                                     .learning_rate = 1,
                                     .clip_norm = clip_norm}});
}

TEST_P(KnownFaultTest, ABatchMayBeSmallerThanTheDeviceCount) {
  const Training training = Perceptron({3, 4, 2});
  Scope scope;
  ParallelExecutor executor(training.program, scope, On(8));
  for (int rows : {1, 5, 7, 8, 9}) {
    SCOPED_TRACE(StrCat(rows, " rows"));
    ExpectReferenceStep(
        executor, training.program, scope, Batch(training, rows),
        {training.loss, "scores", "w0.grad", "b0.grad", "w1.grad", "b1.grad"});
  }
}

TEST_P(KnownFaultTest, ATrainingBatchOfNoRowsIsRefused) {
  const Training training = Perceptron({3, 4, 2});
  Scope scope;
  ParallelExecutor executor(training.program, scope, On(8));
  executor.Run(Batch(training, 9));
  const TensorMap before = Snapshot(scope);
  EXPECT_THAT([&] { executor.Run(Batch(training, 0)); },
              ThrowsError(ErrorCode::kInvalidArgument, "no rows"));
  EXPECT_EQ(Snapshot(scope), before);
}

TEST_P(KnownFaultTest, AMeanIsOverAllLabelsAndAPenaltyCountsOnce) {
  constexpr std::string_view kModel = R"(weft 1
    input x: float32[batch, 1]
    input labels: int64[batch]
    parameter w = float32[1] {2}
    logs = Mul(x, w)
    mean = NegativeLogLikelihoodLoss(logs, labels) {ignore_index = -100}
    penalty = ReduceSumSquare(w) {keepdims = 0}
    loss = Add(mean, penalty)
  )";
  for (int devices : {2, 3}) {
    // Nine rows each. Device 0 has one valid label, with loss 10; device 1 has
    // nine with loss 0; device 2 has none.
    const int64_t rows = 9 * devices;
    std::vector<float> x(rows, -5);
    std::vector<int64_t> labels(rows, kIgnoredLabel);
    labels[0] = 0;
    std::fill_n(x.begin() + 9, 9, 0);
    std::fill_n(labels.begin() + 9, 9, 0);
    const TensorMap feeds = {{"x", Tensor::Of({rows, 1}, x)},
                             {"labels", Tensor::Of({rows}, labels)}};
    Scope scope;
    ParallelExecutor executor(Descent(kModel, feeds).program, scope,
                              On(devices));
    EXPECT_THAT(executor.Run(feeds, {"mean", "loss"}),
                ElementsAre(Scalar(1), Scalar(1 + 4)));
    // The gradient is 5 / 10 from the mean, and 2 w from the penalty.
    EXPECT_THAT(scope.Get("w"), TensorNear(Floats({2 - 0.5 - 4})));
  }
}

TEST_P(KnownFaultTest, UnusedAndFrozenParametersLeaveReplicasEqual) {
  const Program model = ParseProgram(R"(weft 1
    input x: float32[batch, 2]
    parameter live = float32[2] {1, 2}
    parameter unused = float32[2] {3, 4}
    parameter frozen = float32[2] {5, 6}
    y = Mul(x, live)
    y = Add(y, frozen)
    loss = ReduceSumSquare(y) {keepdims = 0}
  )");
  const auto rows = [](uint64_t seed) -> TensorMap {
    return {{"x", RandomTensor({DataType::kFloat32, {3, 2}}, seed)}};
  };
  const Training training = MakeTraining(
      model, BuiltinOps(), rows(0),
      {.loss = "loss", .optimizer = {.weight_decay = 0.5}, .freeze = "frozen"});
  Scope scope;
  ParallelExecutor executor(training.program, scope, On(3));
  for (uint64_t step = 0; step < 3; ++step) {
    const Tensor before = scope.Get("live");
    const auto replicas = executor.RunPerDevice(
        {rows(3 * step), rows(3 * step + 1), rows(3 * step + 2)},
        {"live", "unused", "frozen"});
    EXPECT_NE(scope.Get("live"), before);
    EXPECT_EQ(replicas,
              std::vector(3, std::vector{scope.Get("live"), Floats({3, 4}),
                                         Floats({5, 6})}));
  }
}

TEST_P(KnownFaultTest, ClippingUsesTheNormOfAllGradientsOnce) {
  // The gradients are the sums of the feeds, 3 and 4.
  const TensorMap feeds = {{"p", Floats({1, -2, 4})},
                           {"q", Floats({0, 6, -2})}};
  const Training training = Descent(R"(weft 1
    input p: float32[batch]
    input q: float32[batch]
    parameter a = float32[1] {0}
    parameter b = float32[1] {0}
    pa = Mul(p, a)
    qb = Mul(q, b)
    terms = Add(pa, qb)
    loss = ReduceSum(terms) {keepdims = 0}
  )",
                                    feeds, /*clip_norm=*/1);
  for (int devices : {2, 3}) {
    const ExecutorOptions options = On(devices);
    Scope scope;
    ParallelExecutor executor(training.program, scope, options);
    EXPECT_THAT(executor.Run(feeds, {"optimizer.gradient_norm"}),
                ElementsAre(Scalar(5)));
    EXPECT_THAT(scope.Get("a"), TensorNear(Floats({-0.6})));
    EXPECT_THAT(scope.Get("b"), TensorNear(Floats({-0.8})));

    if (options.reduce != kReduce) continue;
    std::multiset<int> owners;
    for (const auto& handle :
         ExplainPlan(training.program, options, feeds).handles) {
      if (handle.type == "weft.Sgd") owners.insert(handle.device);
    }
    EXPECT_THAT(owners, ElementsAre(0, 1));
  }
}

TEST_P(KnownFaultTest, BatchStatisticsWeighRowsAndNotShards) {
  Scope scope;
  ParallelExecutor executor(ParseProgram(R"(weft 1
    input x: float32[batch]
    buffer running = float32[] {1}
    mean = ReduceMean(x) {keepdims = 0}
    centred = Sub(x, mean)
    squares = Mul(centred, centred)
    variance = ReduceMean(squares) {keepdims = 0}
    half = Constant() {value_float = 0.5}
    both = Add(running, variance)
    running = Mul(both, half)
    output mean, variance
  )"),
                            scope, On(3));
  const auto results = executor.RunPerDevice(
      {{{"x", Floats({0})}}, {{"x", Floats({2, 4, 6})}}, {{"x", Floats({})}}});
  EXPECT_EQ(results, std::vector(3, std::vector{Scalar(3), Scalar(5)}));
  EXPECT_EQ(scope.Get("running"), Scalar(3));
}

// In float32, ((1e8 + 1) - 1e8) + 1 is 1. Other orders give 0 or 2.
TEST_P(KnownFaultTest, ASumIsInDeviceOrderWhicheverTermComesFirst) {
  // Four sums, so that they can share a bucket and each device can own one.
  std::string text =
      "weft 1\n input x: float32[batch, 2]\n late = Probe(x)\n"
      "axes = Constant() {value_ints = [0]}\n";
  for (int i = 0; i < 4; ++i) {
    text += StrCat("buffer total", i, " = float32[2] filled 0\n", "sum", i,
                   " = ReduceSum(late, axes) {keepdims = 0}\n");
  }
  for (int i = 0; i < 4; ++i) {
    text += StrCat("total", i, " = Add(total", i, ", sum", i,
                   ")\n output total", i, "\n");
  }
  const Program program = ParseProgram(text);
  // Each row is a device's number and its term.
  const Tensor x = Tensor::Of<float>({4, 2}, {0, 1e8, 1, 1, 2, -1e8, 3, 1});

  // On sim, which runs one kernel at a time, the seed picks the order.
  std::array<float, 4> order = {0, 1, 2, 3};
  std::atomic<int> turn = 0;
  ExecutorOptions options = On(4);
  options.threads = 4;
  options.ops = WithProbe([&](int64_t, float device) {
    if (!OnCpu()) return;
    EXPECT_TRUE(Eventually([&] { return order.at(turn) == device; }));
    ++turn;
  });
  do {
    for (size_t bucket_bytes : {0, 16, 1 << 20}) {
      turn = 0;
      ++options.seed;
      options.bucket_bytes = bucket_bytes;
      Scope scope;
      EXPECT_THAT(ParallelExecutor(program, scope, options).Run({{"x", x}}),
                  Each(Floats({6, 1})));
      ASSERT_FALSE(HasFailure())
          << "order " << Join(order) << ", seed " << options.seed
          << ", buckets of " << bucket_bytes;
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_P(KnownFaultTest, ACastAfterAReshapeKeepsTheData) {
  Scope scope;
  ParallelExecutor executor(ParseProgram(R"(weft 1
    input x: int32[batch, 2]
    same = Cast(x) {to = 6}
    shape = Constant() {value_ints = [1, 2, 2]}
    reshaped = Reshape(same, shape)
    y = Cast(reshaped) {to = 1}
    output y, x
  )"),
                            scope, On(2));
  const Tensor x = Tensor::Of<int32_t>({2, 2}, {1, 0, 1, 1});
  const Tensor fed = x.Clone();
  EXPECT_THAT(executor.Run({{"x", fed}}),
              ElementsAre(Tensor::Of<float>({1, 2, 2}, {1, 0, 1, 1}), x));
  EXPECT_EQ(fed, x);
}

TEST_P(KnownFaultTest, TrainingGoesOnWithAnotherDeviceCount) {
  const Training training =
      Perceptron({3, 4, 2}, {.optimizer = {.learning_rate = 0.05}});
  Scope unbroken;
  for (int step = 0; step < 10; ++step) {
    Interpret(training.program, BuiltinOps(), unbroken,
              Batch(training, 11, step));
  }
  for (int then : {1, 3, 8}) {
    SCOPED_TRACE(StrCat("then on ", then));
    Scope scope;
    int step = 0;
    for (int devices : {4, then}) {
      ParallelExecutor executor(training.program, scope, On(devices));
      for (int i = 0; i < 5; ++i) executor.Run(Batch(training, 11, step++));
    }
    ExpectNear(scope, unbroken);
  }
}

// Layers of unequal sizes, with all that could tie an update to other devices.
Training AdamWithEverything() {
  return Perceptron({6, 16, 12, 12, 9, 14, 12, 5, 2},
                    {.optimizer = {.weight_decay = 0.1, .clip_norm = 0.5},
                     .freeze = "w1|b4"});
}

TEST_P(KnownFaultTest, ClippingFreezingAndDecayTogetherGiveTheReference) {
  const Training training = AdamWithEverything();
  Scope scope;
  ParallelExecutor executor(training.program, scope, On(3));
  // The state changes places whenever the batch shrinks to one row.
  for (int rows : {7, 1, 7, 2}) {
    ExpectReferenceStep(executor, training.program, scope,
                        Batch(training, rows));
  }
}

TEST(ReduceStrategyTest, ADeviceKeepsLittleMoreThanItsShareOfTheState) {
  const Training training = AdamWithEverything();
  std::map<std::string, size_t> state;
  size_t total = 0;
  size_t largest = 0;
  for (const Parameter& parameter : training.parameters) {
    if (!parameter.trained) continue;
    const size_t bytes = parameter.type.bytes();
    state[parameter.name + ".adam_m"] = state[parameter.name + ".adam_v"] =
        bytes;
    total += 2 * bytes;
    largest = std::max(largest, 2 * bytes);
  }
  for (int devices : {2, 3, 4, 8}) {
    for (int rows : {1, 2, 64}) {
      SCOPED_TRACE(StrCat(rows, " rows on ", devices, " devices"));
      const PlanReport plan = ExplainPlan(
          training.program, OptionsFor(Backend::kCpu, devices, kReduce),
          Batch(training, rows));
      std::set<std::pair<int, std::string>> copies;
      for (const PlanReport::Variable& variable : plan.variables) {
        if (state.contains(variable.name))
          copies.emplace(variable.device, variable.name);
      }
      std::vector<size_t> kept(devices);
      for (const auto& [device, name] : copies) kept[device] += state[name];
      EXPECT_EQ(copies.size(), state.size());
      EXPECT_THAT(kept, Each(::testing::Le(total / devices + largest)));
    }
  }
}

}  // namespace
}  // namespace weft::known_faults
