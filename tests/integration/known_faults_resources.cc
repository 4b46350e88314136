// Ways in which runtimes have misused memory, threads and processor time, or
// have met limits of their own making.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <iterator>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "weft/tests/integration/known_faults.h"

namespace weft::known_faults {
namespace {

using namespace std::chrono_literals;
using enum ReduceStrategy;
using ::testing::ElementsAre;

class ResourceTest : public ::testing::TestWithParam<Backend> {};

INSTANTIATE_TEST_SUITE_P(On, ResourceTest,
                         ::testing::Values(Backend::kCpu, Backend::kSim),
                         [](const ::testing::TestParamInfo<Backend>& info) {
                           return StrCat(info.param);
                         });

// `total` is the sum of all that was fed.
Program Accumulator() {
  return ParseProgram(R"(weft 1
    input x: float32[batch, width]
    buffer total = float32[] {0}
    y = Neg(x)
    sum = ReduceSum(y) {keepdims = 0}
    total = Sub(total, sum)
    output total
  )");
}

TensorMap Ones(int64_t rows, int64_t width) {
  return {{"x", Tensor::Filled({DataType::kFloat32, {rows, width}}, 1)}};
}

TEST_P(ResourceTest, FeedsAreNeverWrittenAndResultsNeverKept) {
  const Program program = ParseProgram(R"(weft 1
    input x: float32[2]
    buffer last = float32[2] filled 0
    x = Neg(x)
    x = Add(x, last)
    last = Identity(x)
    output last
  )");
  for (int devices : {1, 2}) {
    Scope scope;
    ParallelExecutor executor(program, scope, OptionsFor(GetParam(), devices));
    const TensorMap feeds = {{"x", Floats({1, 2})}};
    for (float step : {1, 2, 3}) {
      Tensor last = executor.Run(feeds)[0];
      EXPECT_EQ(last, Floats({-step, -2 * step}));
      std::ranges::fill(last.elements<float>(), 99);
      EXPECT_EQ(feeds.at("x"), Floats({1, 2}));
    }
  }
}

TEST_P(ResourceTest, MemoryDoesNotClimbAsShapesAndFetchesChange) {
  constexpr int kSteps = kSanitized ? 1'000 : 10'000;  // Sanitizers are slow.
  const std::vector<std::vector<std::string>> fetches = {
      {"total"}, {"y"}, {"sum", "x"}};
  const int64_t at_start = LiveHeapBytes();
  Scope scope;
  ParallelExecutor executor(Accumulator(), scope,
                            OptionsFor(GetParam(), 2, kReduce));
  int64_t most_early = 0;
  int64_t most = 0;
  for (int step = 0; step < kSteps; ++step) {
    // Each plan runs twice, and is never wanted again. The largest come first.
    const int plan = step / 2;
    executor.Run(Ones(1 + plan % 50, 100 - plan / 50), fetches[plan % 3]);
    if (step % 10 != 0) continue;
    most = std::max(most, LiveHeapBytes() - at_start);
    if (step < kSteps / 5) most_early = most;
  }
  EXPECT_GT(most_early, 0);
  EXPECT_LT(most, 16 << 20);
  // One of malloc's smallest blocks, lost at each step, would exceed this.
  EXPECT_LT(most - most_early, 128 << 10);
}

int64_t CountEntries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

TEST_P(ResourceTest, ExecutorsLeaveNoThreadDescriptorOrMemoryBehind) {
  constexpr int kCycles = kSanitized ? 100 : 1'000;  // Sanitizers are slow.
  const Program program = Accumulator();
  const int64_t descriptors = CountEntries("/proc/self/fd");
  const auto cycle = [&](ReduceStrategy strategy) {
    const ExecutorOptions options = OptionsFor(GetParam(), 2, strategy);
    Scope scope;
    ParallelExecutor executor(program, scope, options);
    EXPECT_THAT(executor.Run(Ones(3, 2)), ElementsAre(Scalar(6)));
    EXPECT_EQ(CountEntries("/proc/self/fd"), descriptors);  // So no socket.

    // This is found out only when the devices are open and the threads started.
    scope.Set("total", Floats({0, 0}));
    EXPECT_THAT([&] { ParallelExecutor(program, scope, options); },
                ThrowsError(ErrorCode::kInvalidArgument, "has 'total' as"));
  };
  // Libraries keep some things from their first use: ThreadSanitizer, a thread.
  cycle(kAllReduce);
  const int64_t threads = CountEntries("/proc/self/task");
  const int64_t heap = LiveHeapBytes();
  for (int i = 0; i < kCycles && !HasFailure(); ++i) {
    cycle(i % 2 == 0 ? kReduce : kAllReduce);
  }
  // A thread is still listed for a moment after it has been joined.
  EXPECT_TRUE(
      Eventually([&] { return CountEntries("/proc/self/task") <= threads; }));
  EXPECT_EQ(CountEntries("/proc/self/fd"), descriptors);
  EXPECT_LT(LiveHeapBytes() - heap, 64 << 10);
}

TEST_P(ResourceTest, AnExecutorThatWasMovedFromRefusesToRun) {
  Scope scope;
  ParallelExecutor first(Accumulator(), scope, OptionsFor(GetParam(), 2));
  first.Run(Ones(3, 2));
  ParallelExecutor second = std::move(first);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_THAT([&] { first.Run(Ones(3, 2)); },
              ThrowsError(ErrorCode::kInvalidArgument, "moved from"));
  EXPECT_THAT(second.Run(Ones(3, 2)), ElementsAre(Scalar(12)));
}

// The share of a core that the process uses while this thread sleeps.
double CoresUsedWhileAsleep() {
  std::this_thread::sleep_for(100ms);  // Workers spin before they sleep.
  const auto start = std::chrono::steady_clock::now();
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(500ms);
  const double used =
      static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  return used /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
             .count();
}

TEST_P(ResourceTest, AnExecutorWithNothingToDoUsesNoProcessorTime) {
  constexpr double kLimit = 0.02;
  double during_the_op = 1;
  ExecutorOptions options = OptionsFor(GetParam(), 4);
  options.threads = 8;
  options.ops = WithProbe(
      [&](int64_t, float) { during_the_op = CoresUsedWhileAsleep(); });
  Scope scope;
  ParallelExecutor executor(ParseProgram(R"(weft 1
    input x: float32[batch]
    y = Probe(x) on 1
    output y
  )"),
                            scope, options);
  executor.Run({{"x", Floats({1, 2, 3, 4})}});
  EXPECT_LT(during_the_op, kLimit);
  EXPECT_LT(CoresUsedWhileAsleep(), kLimit);
}

TEST(ParallelismTest, FourIndependentOpsMeetAtABarrierOnFourWorkers) {
  const Program program = ParseProgram(R"(weft 1
    input x: float32[1]
    a = Probe(x)
    b = Probe(x)
    c = Probe(x)
    d = Probe(x)
    output a, b, c, d
  )");
  std::atomic<int> arrived = 0;
  ExecutorOptions options = OptionsFor(Backend::kCpu, 1);
  options.threads = 4;
  options.ops = WithProbe([&](int64_t, float) {
    // Ops that are found to be cheaper than a wake-up may share a worker.
    std::this_thread::sleep_for(1ms);
    ++arrived;
    if (!Eventually([&] { return arrived == 4; })) {
      Fail(ErrorCode::kFailed, "only ", arrived.load(), " ops ran at once");
    }
  });
  Scope scope;
  ParallelExecutor executor(program, scope, options);
  for (int step = 0; step < 20; ++step) {
    arrived = 0;
    ASSERT_EQ(executor.Run({{"x", Floats({7})}}), std::vector(4, Floats({7})));
  }
}

TEST_P(ResourceTest, AnOpMayHaveTenThousandInputs) {
  // Sanitizers are slow.
  constexpr int64_t kInputs = kSanitized ? 1'000 : 10'000;
  Program program;
  program.AddInput({"x", DataType::kFloat32, {"batch", 1}});
  Op concat{"Concat", {}, {"y"}, {{"axis", int64_t{1}}}};
  std::vector<float> y(2 * kInputs);
  for (int i = 0; i < kInputs; ++i) {
    const auto term = static_cast<float>(i);
    program.AddOp({"Constant", {}, {"term"}, {{"value", Scalar(term)}}});
    program.AddOp(
        {"Add", {"x", "term"}, {concat.inputs.emplace_back(StrCat('x', i))}});
    y[i] = term;
    y[kInputs + i] = term + 0.5F;
  }
  program.AddOp(std::move(concat));
  Scope scope;
  ParallelExecutor executor(std::move(program), scope,
                            OptionsFor(GetParam(), 2));
  EXPECT_EQ(
      executor.Run({{"x", Tensor::Of<float>({2, 1}, {0, 0.5})}}, {"y"})[0],
      Tensor::Of({2, kInputs}, y));
}

TEST_P(ResourceTest, AChainMayHaveAMillionOps) {
  // Shorter under a sanitizer, and on sim, which checks every access.
  const int length = kSanitized                    ? 5'000
                     : GetParam() == Backend::kSim ? 100'000
                                                   : 1'000'000;
  Program program;
  program.AddInput({"x", DataType::kFloat32, {1}});
  program.AddOp({"Constant", {}, {"one"}, {{"value", Floats({1})}}});
  for (int i = 0; i < length; ++i) program.AddOp({"Add", {"x", "one"}, {"x"}});
  Scope scope;
  ParallelExecutor executor(std::move(program), scope,
                            OptionsFor(GetParam(), 1));
  EXPECT_THAT(executor.Run({{"x", Floats({0})}}, {"x"}),
              ElementsAre(Floats({static_cast<float>(length)})));
}

TEST_P(KnownFaultTest, SixtyFourDevicesTrainAsOne) {
  const Training training = Perceptron({3, 2});
  Scope scope;
  ParallelExecutor executor(training.program, scope, On(64));
  for (int rows : {100, 63}) {
    ExpectReferenceStep(executor, training.program, scope,
                        Batch(training, rows), {training.loss, "scores"});
  }
}

}  // namespace
}  // namespace weft::known_faults
