#include "weft/framework/parallel_executor.h"

#include <algorithm>
#include <atomic>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "weft/framework/io/text_format.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

using enum ErrorCode;

Tensor Floats(const std::vector<float>& values) {
  return Tensor::Of({std::ssize(values)}, values);
}

Tensor Scalar(float value) { return Tensor::Of<float>({}, {value}); }

// `total` is the sum of all that was fed, and y is x plus the total before.
Program Accumulator() {
  return ParseProgram(R"(weft 1
    input x: float32[batch]
    buffer total = float32[] {0}
    buffer steps = int64[] {0}
    y = Add(x, total)
    sum = ReduceSum(x) {keepdims = 0}
    total = Add(total, sum)
    one = Constant() {value_int = 1}
    steps = Add(steps, one)
    output y
  )");
}

// An op that copies its input, after showing `inspect` each element.
OpRegistry WithProbe(const std::function<void(float)>& inspect) {
  OpRegistry ops = BuiltinOps();
  ops.Add({.type = "Probe",
           .shape = [](const Signature& op) { return op.inputs; },
           .labels = ElementwiseLabels,
           .cpu = [inspect](PrepareContext& prepare) -> Kernel {
             return [inspect, size = prepare.inputs[0].size()](
                        const KernelContext& run) {
               for (int64_t i = 0; i < size; ++i) {
                 inspect(run.output<float>(0)[i] = run.input<float>(0)[i]);
               }
             };
           }});
  return ops;
}

class ExecutorTest : public ::testing::TestWithParam<std::string> {
 protected:
  static ExecutorOptions Options() {
    return {.devices = ParsePlaces(GetParam())};
  }

  Scope scope_;
};

INSTANTIATE_TEST_SUITE_P(On, ExecutorTest,
                         ::testing::Values("cpu:0", "cpu:0-3", "sim:0",
                                           "sim:0-3", "sim:0,cpu:0-1"));

TEST_P(ExecutorTest, KeepsStateAcrossBatchesOfEverySize) {
  for (ReduceStrategy strategy :
       {ReduceStrategy::kAllReduce, ReduceStrategy::kReduce}) {
    ExecutorOptions options = Options();
    options.reduce = strategy;
    Scope scope;
    ParallelExecutor executor(Accumulator(), scope, options);
    float total = 0;
    for (int rows : {5, 1, 3, 0, 4, 1, 5, 9, 2, 5}) {
      std::vector<float> x;
      std::vector<float> y;
      for (int row = 0; row < rows; ++row) {
        y.push_back(total + x.emplace_back(row + 1));
      }
      EXPECT_EQ(executor.Run({{"x", Floats(x)}})[0], Floats(y));
      for (float value : x) total += value;
    }
    EXPECT_EQ(scope.Get("total"), Scalar(total));
    EXPECT_EQ(scope.Get("steps"), Tensor::Of<int64_t>({}, {10}));
  }
}

TEST_P(ExecutorTest, AResultSurvivesLaterSteps) {
  ParallelExecutor executor(Accumulator(), scope_, Options());
  const TensorMap feeds = {{"x", Floats({1, 2})}};
  const std::vector<Tensor> first = executor.Run(feeds, {"y", "total", "x"});
  executor.Run(feeds, {"y", "total", "x"});
  EXPECT_EQ(first, (std::vector{Floats({1, 2}), Scalar(3), Floats({1, 2})}));
}

TEST_P(ExecutorTest, SeesWhatOthersWriteToItsScope) {
  const TensorMap feeds = {{"x", Floats({1, 2})}};
  ParallelExecutor executor(Accumulator(), scope_, Options());
  executor.Run(feeds);
  scope_.Set("total", Scalar(100));
  EXPECT_EQ(executor.Run(feeds)[0], Floats({101, 102}));
  {
    ParallelExecutor other(Accumulator(), scope_,
                           {.devices = ParsePlaces("sim:0-1")});
    EXPECT_EQ(other.Run(feeds)[0], Floats({104, 105}));
    EXPECT_EQ(executor.Run(feeds)[0], Floats({107, 108}));
    EXPECT_EQ(other.Run(feeds)[0], Floats({110, 111}));
  }
  EXPECT_EQ(executor.Run(feeds)[0], Floats({113, 114}));

  scope_.Set("total", Floats({0, 0}));
  EXPECT_THAT([&] { executor.Run(feeds); },
              ThrowsError(kInvalidArgument, "has 'total' as float32[2]"));
}

TEST_P(ExecutorTest, StepsFromSeveralThreadsTakeTurns) {
  ParallelExecutor first(Accumulator(), scope_, Options());
  ParallelExecutor second(Accumulator(), scope_, Options());
  {
    std::vector<std::jthread> threads;
    for (ParallelExecutor* executor : {&first, &first, &second}) {
      threads.emplace_back([executor] {
        for (int i = 0; i < 20; ++i) executor->Run({{"x", Floats({1, 2})}});
      });
    }
  }
  EXPECT_EQ(scope_.Get("total"), Scalar(3 * 20 * 3));
}

TEST_P(ExecutorTest, PlansAgainWhenAFedShapeChanges) {
  ParallelExecutor executor(ParseProgram(R"(weft 1
    input x: float32[batch]
    input shape: int64[2]
    y = Reshape(x, shape)
    output y
  )"),
                            scope_, Options());
  const Tensor x = Floats({1, 2, 3, 4, 5, 6});
  Tensor shape = Tensor::Of<int64_t>({2}, {0, 0});
  for (const Shape& sizes : {Shape{2, 3}, Shape{6, 1}, Shape{2, 3}}) {
    std::ranges::copy(sizes, shape.elements<int64_t>().begin());
    EXPECT_EQ(executor.Run({{"x", x}, {"shape", shape}})[0], x.Reshaped(sizes));
  }
}

TEST_P(ExecutorTest, WorksWithMoreShapesThanItCachesPlansFor) {
  ParallelExecutor executor(Accumulator(), scope_, Options());
  float total = 0;
  for (int step = 0; step < 100; ++step) {
    const int64_t rows = 300 + 7 * (step % 50);
    executor.Run({{"x", Tensor::Filled({DataType::kFloat32, {rows}}, 1)}});
    total += static_cast<float>(rows);
  }
  EXPECT_EQ(scope_.Get("total"), Scalar(total));
}

TEST_P(ExecutorTest, AFailedStepIsAnErrorAndTheNextOneWorks) {
  ExecutorOptions options = Options();
  options.ops = WithProbe([](float value) {
    if (value == 13) throw 13;  // Not even a std::exception.
  });
  ParallelExecutor executor(ParseProgram(R"(weft 1
    input x: float32[batch]
    buffer total = float32[] {0}
    checked = Probe(x) name "check"
    sum = ReduceSum(checked) {keepdims = 0}
    total = Add(total, sum)
    output total
  )"),
                            scope_, options);
  for (int bad = 0; bad < 5; ++bad) {
    std::vector<float> x(5, 1);
    x[bad] = 13;
    EXPECT_THAT([&] { executor.Run({{"x", Floats(x)}}); },
                ThrowsError(kFailed, "Probe 'check' (writing 'checked') on "));
    x[bad] = 1;
    EXPECT_EQ(executor.Run({{"x", Floats(x)}})[0], Scalar(5.0F * (bad + 1.0F)));
  }
}

TEST_P(ExecutorTest, AStepThatOverrunsTimesOut) {
  std::atomic<int> calls = 0;
  ExecutorOptions options = Options();
  options.timeout = std::chrono::milliseconds(50);
  options.ops = WithProbe([&calls](float) {
    ++calls;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  });
  Program program;
  program.AddInput({"x", DataType::kFloat32, {1}});
  for (int i = 0; i < 500; ++i) program.AddOp({"Probe", {"x"}, {"x"}});
  ParallelExecutor executor(program, scope_, options);
  EXPECT_THAT([&] { executor.Run({{"x", Floats({1})}}, {"x"}); },
              ThrowsError(kTimeout, "Probe"));
  EXPECT_LT(calls, 500);
}

TEST(ExecutorErrorTest,
     WaitingForAnotherStepEndsAtTheDeadlineOrOnCancellation) {
  std::latch started(1);
  std::latch may_end(1);
  Scope scope;
  Program program;
  program.AddInput({"x", DataType::kFloat32, {1}});
  program.AddPersistent({"y", Floats({0})});  // Readers would not wait.
  program.AddOp({"Probe", {"x"}, {"y"}});
  program.AddOutput("y");
  const ExecutorOptions options = {.devices = ParsePlaces("cpu:0"),
                                   .ops = WithProbe([&](float) {
                                     started.count_down();
                                     may_end.wait();
                                   })};
  ParallelExecutor busy(program, scope, options);
  ParallelExecutor other(program, scope, options);
  const TensorMap feeds = {{"x", Floats({1})}};
  const std::jthread holder([&] { busy.Run(feeds); });
  started.wait();

  std::stop_source stop;
  stop.request_stop();
  for (ParallelExecutor* executor : {&busy, &other}) {
    EXPECT_THAT(
        [&] {
          executor->Run(feeds, {}, {.timeout = std::chrono::milliseconds(20)});
        },
        ThrowsError(kTimeout, "waiting for another step"));
    EXPECT_THAT([&] { executor->Run(feeds, {}, {.cancel = stop.get_token()}); },
                ThrowsError(kCancelled, "waiting for another step"));
  }
  may_end.count_down();
}

TEST(ExecutorErrorTest, NamesWhatIsWrongWithACall) {
  Scope scope;
  ParallelExecutor executor(Accumulator(), scope,
                            {.devices = ParsePlaces("cpu:0-1")});
  const Tensor x = Floats({1, 2});
  EXPECT_THAT(
      [&] { executor.Run({{"z", x}}); },
      ThrowsError(kNotFound, "'z' is not an input; the program has 'x'"));
  EXPECT_THAT([&] { executor.Run({}); },
              ThrowsError(kInvalidArgument, "'x' was not fed"));
  EXPECT_THAT([&] { executor.Run({{"x", x.Reshaped({1, 2})}}); },
              ThrowsError(kInvalidArgument,
                          "is float32[1, 2], but the input is float32[batch]"));
  EXPECT_THAT([&] { executor.Run({{"x", Tensor::Of<double>({1}, {1})}}); },
              ThrowsError(kInvalidArgument, "is float64[1]"));
  EXPECT_THAT([&] { executor.Run({{"x", x}}, {"nothing"}); },
              ThrowsError(kNotFound, "cannot fetch 'nothing'"));
  EXPECT_EQ(scope.Get("steps"), Tensor::Of<int64_t>({}, {0}));
}

TEST(ExecutorErrorTest, NamesWhatIsWrongWithItsOptions) {
  auto running = [](const ExecutorOptions& options) {
    return [options] {
      Scope scope;
      ParallelExecutor(Accumulator(), scope, options).Run({{"x", Floats({1})}});
    };
  };
  using Axes = std::map<std::string, int>;
  EXPECT_THAT(running({.threads = -1}),
              ThrowsError(kInvalidArgument, "threads"));
  EXPECT_THAT(running({.timeout = std::chrono::seconds(0)}),
              ThrowsError(kInvalidArgument, "timeout"));
  EXPECT_THAT(running({.split = Axes{{"x", 1}}}),
              ThrowsError(kInvalidArgument, "on axis 1"));
  EXPECT_THAT(running({.split = Axes{{"y", 0}}}),
              ThrowsError(kNotFound, "cannot split 'y'"));
  EXPECT_THAT(running({.ops = OpRegistry()}),
              ThrowsError(kUnsupported, "'Add', 'Constant', 'ReduceSum'"));
}

}  // namespace
}  // namespace weft
