// Steps that are queued, and executors that run at once.

#include <future>
#include <stop_token>

#include "weft/framework/step_queue.h"
#include "weft/tests/integration/known_faults.h"
#include "weft/tests/support/processes.h"

namespace weft::known_faults {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;
using Future = std::future<std::vector<Tensor>>;
using ::testing::ElementsAre;

// Appends the digit that it is fed, so `number` tells the order of the steps.
Program Appender() {
  return ParseProgram(R"(weft 1
    input digit: float32[]
    buffer number = float32[] {0}
    seen = Probe(digit)
    ten = Constant() {value_float = 10}
    number = Mul(number, ten)
    number = Add(number, seen)
    output number
  )");
}

Program Reader() {
  return ParseProgram(R"(weft 1
    input digit: float32[]
    buffer number = float32[] {0}
    seen = Probe(digit)
    y = Add(number, seen)
    output y
  )");
}

TensorMap Digit(float digit) { return {{"digit", Scalar(digit)}}; }

// A step that is fed 1 waits at a gate, and one that is fed -1 fails.
class ConcurrencyTest : public ::testing::TestWithParam<Backend> {
 protected:
  ParallelExecutor Open(const Program& program) {
    ExecutorOptions options = OptionsFor(GetParam(), 1);
    options.ops = WithProbe([this](int64_t, float digit) {
      if (digit == -1) Fail(kInvalidArgument, "no such digit");
      if (digit != 1) return;
      ++at_gate_;
      EXPECT_TRUE(Eventually([this] { return open_.load(); }));
    });
    return {program, scope_, options};
  }

  bool AwaitAtGate(int steps) const {
    return Eventually([&] { return at_gate_ == steps; });
  }

  std::atomic<int> at_gate_ = 0;
  std::atomic<bool> open_ = false;
  Scope scope_;
};

INSTANTIATE_TEST_SUITE_P(On, ConcurrencyTest,
                         ::testing::Values(Backend::kCpu, Backend::kSim),
                         [](const auto& info) { return StrCat(info.param); });

TEST_P(ConcurrencyTest, QueuedStepsRunInOrderAndBeforeALaterRun) {
  ParallelExecutor executor = Open(Appender());
  Future first = executor.RunAsync(Digit(1));
  Future second = executor.RunAsync(Digit(2));
  executor.RunAsync(Digit(3));  // Dropping a future neither waits nor cancels.
  ASSERT_TRUE(AwaitAtGate(1));
  EXPECT_EQ(first.wait_for(0s), std::future_status::timeout);
  EXPECT_THAT([&] { executor.Run(Digit(9), {}, {.timeout = 20ms}); },
              ThrowsError(kTimeout, "waiting for another step"));
  open_ = true;
  EXPECT_THAT(executor.Run(Digit(4)), ElementsAre(Scalar(1234)));
  EXPECT_THAT(first.get(), ElementsAre(Scalar(1)));
  EXPECT_THAT(second.get(), ElementsAre(Scalar(12)));
}

TEST_P(ConcurrencyTest, AQueuedStepFailsOrIsCancelledAlone) {
  ParallelExecutor executor = Open(Appender());
  const std::stop_source stop;
  executor.RunAsync(Digit(1));
  const std::shared_future cancelled =
      executor.RunAsync(Digit(2), {}, {.cancel = stop.get_token()}).share();
  const std::shared_future misfed = executor.RunAsync({}).share();
  Future last = executor.RunAsync(Digit(3));
  stop.request_stop();
  // While the first step is still held up.
  EXPECT_THAT([&] { cancelled.get(); },
              ThrowsError(kCancelled, "waiting for another step"));
  EXPECT_THAT(
      [&] {
        executor.RunAsync(Digit(4), {}, {.cancel = stop.get_token()}).get();
      },
      ThrowsError(kCancelled, "waiting for another step"));
  open_ = true;
  EXPECT_THAT(last.get(), ElementsAre(Scalar(13)));
  EXPECT_THAT([&] { misfed.get(); }, ThrowsError(kInvalidArgument, "not fed"));
}

TEST_P(ConcurrencyTest, AnExecutorFinishesItsQueueAndLetsGoOfFeeds) {
  const auto digit = std::make_shared<float>(7);
  {
    ParallelExecutor executor = Open(Appender());
    executor.RunAsync({{"digit", Tensor::Share({}, digit)}}).wait();
    EXPECT_EQ(digit.use_count(), 1);
    for (const float next : {6, 5, 4}) executor.RunAsync(Digit(next));
    const ParallelExecutor moved = std::move(executor);
  }
  EXPECT_EQ(scope_.Get("number"), Scalar(7654));
}

TEST_P(ConcurrencyTest, ReadersShareAScopeAndAWriterWaitsForThem) {
  scope_.Set("number", Scalar(5));
  ParallelExecutor writer = Open(Appender());
  ParallelExecutor one = Open(Reader());
  ParallelExecutor other = Open(Reader());
  Future first = one.RunAsync(Digit(1));
  Future second = other.RunAsync(Digit(1));
  ASSERT_TRUE(AwaitAtGate(2));
  EXPECT_EQ(scope_.Get("number"), Scalar(5));
  EXPECT_THAT([&] { writer.Run(Digit(2), {}, {.timeout = 20ms}); },
              ThrowsError(kTimeout, "waiting for another step"));
  Future written = writer.RunAsync(Digit(3));
  open_ = true;
  EXPECT_THAT(first.get(), ElementsAre(Scalar(6)));
  EXPECT_THAT(second.get(), ElementsAre(Scalar(6)));
  EXPECT_THAT(written.get(), ElementsAre(Scalar(53)));

  // A reader that fails lets go too.
  EXPECT_THAT([&] { one.Run(Digit(-1)); },
              ThrowsError(kInvalidArgument, "no such digit"));
  scope_.Set("number", Scalar(8));
  EXPECT_THAT(one.Run(Digit(0)), ElementsAre(Scalar(8)));
}

TEST_P(ConcurrencyTest, ExecutorsOnTwoScopesWriteAtOnce) {
  Scope other_scope;
  ExecutorOptions options = OptionsFor(GetParam(), 2);
  options.ops = WithProbe([](int64_t, float) {});
  ParallelExecutor other(Appender(), other_scope, options);
  ParallelExecutor executor = Open(Appender());
  Future held = executor.RunAsync(Digit(1));
  ASSERT_TRUE(AwaitAtGate(1));
  EXPECT_THAT(other.Run(Digit(2)), ElementsAre(Scalar(2)));
  open_ = true;
  EXPECT_THAT(held.get(), ElementsAre(Scalar(1)));
}

TEST_P(ConcurrencyTest, EvaluationsBesideALoopOfTrainingSeeWholeSteps) {
  constexpr std::string_view kState = R"(weft 1
    buffer a = float32[500] filled 0
    buffer b = float32[500] filled 0
  )";
  ParallelExecutor trainer(ParseProgram(StrCat(kState, R"(
    one = Constant() {value_float = 1}
    a = Add(a, one)
    b = Sub(b, one))")),
                           scope_, OptionsFor(GetParam(), 3));
  const std::jthread training([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) trainer.Run({});
  });
  const auto evaluate = [&] {
    ParallelExecutor evaluator(
        ParseProgram(StrCat(kState, "sum = Add(a, b)\noutput sum, a")), scope_,
        OptionsFor(GetParam(), 2));
    int changes = 0;
    Tensor before;
    ASSERT_TRUE(Eventually([&] {
      const std::vector<Tensor> seen = evaluator.Run({});
      EXPECT_EQ(seen[0], Tensor::Filled(seen[0].type(), 0));
      if (std::exchange(before, seen[1]) != seen[1]) ++changes;
      return changes == 50;
    }));
  };
  const std::jthread second(evaluate);
  evaluate();
}

TEST(StepQueue, ALaterStepDoesNotOvertakeACallerThatWaits) {
  StepQueue queue;
  std::string order;
  std::atomic<bool> waiting = false;
  const auto append = [&](char name) {
    return queue.Add(
        [&, name] {
          EXPECT_TRUE(Eventually([&] { return waiting.load(); }));
          order += name;
          return std::vector<Tensor>();
        },
        {});
  };
  std::optional<StepQueue::Front> first(std::in_place, queue, [] {});
  append('a');
  const std::jthread caller([&] {
    const StepQueue::Front front(queue, [&] { waiting = true; });
    order += 'b';
  });
  ASSERT_TRUE(Eventually([&] { return waiting.load(); }));
  const Future last = append('c');
  first.reset();
  last.wait();
  EXPECT_EQ(order, "abc");
}

TEST(QueuedSteps, StayInStepWhenOneProcessCancelsOneThatWaits) {
  OnProcesses(2, [](const std::shared_ptr<ProcessGroup>& group) {
    ExecutorOptions options = OptionsFor(Backend::kCpu, 1);
    options.processes = group;
    // So that the others are still waiting behind the first step.
    options.ops = WithProbe([](int64_t, float digit) {
      if (digit == 1) std::this_thread::sleep_for(100ms);
    });
    Scope scope;
    ParallelExecutor executor(Appender(), scope, options);
    const std::stop_source stop;
    if (group->rank() == 0) stop.request_stop();
    const RunOptions cancelled = {.cancel = stop.get_token()};
    executor.RunAsync(Digit(1), {"seen"});
    const std::shared_future queued =
        executor.RunAsync(Digit(2), {"seen"}, cancelled).share();
    EXPECT_THAT([&] { executor.Run(Digit(3), {"seen"}, cancelled); },
                ThrowsError(kCancelled, "rank 0"));
    EXPECT_THAT([&] { queued.get(); }, ThrowsError(kCancelled, "rank 0"));
    EXPECT_THAT(executor.Run(Digit(4), {"seen"}), ElementsAre(Scalar(4)));
  });
}

}  // namespace
}  // namespace weft::known_faults
