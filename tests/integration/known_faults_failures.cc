// Ways in which a failure has become a hang, a lost error, or damage that
// nobody was told of.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "weft/tests/integration/known_faults.h"

namespace weft::known_faults {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;
using ::testing::AnyOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Returns what `step` throws, if anything. An error that says that nothing was
// changed must be right.
std::optional<Error> Attempt(const Scope& scope,
                             const std::function<void()>& step) {
  const TensorMap before = Snapshot(scope);
  try {
    step();
  } catch (const Error& error) {
    if (!error.changed_state()) {
      EXPECT_EQ(Snapshot(scope), before) << error.what();
    }
    return error;
  }
  return {};
}

// Trains on two batches, of which the second needs more memory, and returns the
// error if there is one. The executor must go on from wherever that left it.
std::optional<Error> TrainThroughAFault(const Training& training,
                                        const ExecutorOptions& options) {
  Scope scope;
  std::optional<ParallelExecutor> executor;
  std::optional<Error> error = Attempt(
      scope, [&] { executor.emplace(training.program, scope, options); });
  if (error) return error;
  for (int rows : {4, 100}) {
    const TensorMap feeds = Batch(training, rows);
    const auto step = [&] {
      ExpectReferenceStep(*executor, training.program, scope, feeds);
    };
    if (!error) {
      error = Attempt(scope, step);
      if (!error) continue;
    }
    step();
  }
  return error;
}

class StagedFaultTest : public ::testing::TestWithParam<ReduceStrategy> {
 protected:
  static constexpr int kDevices = kSanitized ? 2 : 3;  // Sanitizers are slow.

  // Sets `fault` to each number in turn, until it is past the end of the
  // training, and returns the errors.
  static std::vector<Error> StageEach(
      std::optional<int64_t> SimFaults::* fault) {
    const Training training =
        Perceptron({3, 2}, {.optimizer = {.learning_rate = 0.05}});
    ExecutorOptions options = OptionsFor(Backend::kSim, kDevices, GetParam());
    std::vector<Error> errors;
    // Going a little further tells the end from a fault that was swallowed.
    for (int64_t k = 0; k < std::ssize(errors) + 5 && !HasFailure(); ++k) {
      SCOPED_TRACE(StrCat("fault ", k));
      options.faults.*fault = k;
      options.seed = k;
      if (const auto error = TrainThroughAFault(training, options)) {
        EXPECT_EQ(std::ssize(errors), k) << "an earlier fault gave no error";
        errors.push_back(*error);
      }
    }
    return errors;
  }
};

INSTANTIATE_TEST_SUITE_P(
    Under, StagedFaultTest,
    ::testing::Values(ReduceStrategy::kAllReduce, ReduceStrategy::kReduce),
    [](const ::testing::TestParamInfo<ReduceStrategy>& info) {
      return info.param == ReduceStrategy::kReduce ? "reduce" : "all_reduce";
    });

TEST_P(StagedFaultTest, AnyAllocationMayFail) {
  const std::vector<Error> errors = StageEach(&SimFaults::allocation);
  // Each device has at least its two parameters and two arenas.
  EXPECT_GE(errors.size(), 4 * kDevices);
  for (const Error& error : errors) {
    EXPECT_EQ(error.code(), kOutOfMemory) << error.what();
    EXPECT_THAT(error.what(), ContainsRegex("sim:[0-2]"));
    EXPECT_THAT(error.what(), ContainsRegex("[1-9][0-9]* bytes"));
    EXPECT_FALSE(error.changed_state()) << error.what();
  }
}

TEST_P(StagedFaultTest, AnyKernelOrCopyMayFail) {
  const std::vector<Error> errors = StageEach(&SimFaults::work);
  // In each step, each device has at least two feeds and two matrix products.
  EXPECT_GE(errors.size(), 2 * 4 * kDevices);
  for (const Error& error : errors) {
    EXPECT_EQ(error.code(), kFailed) << error.what();
    EXPECT_THAT(error.what(), ContainsRegex("sim:[0-2].* was set to fail"));
  }
}

// Five probes around one update, on three devices, which are fed 1, 2 and 3.
class Diamond {
 public:
  static constexpr int64_t kLastOnShards = 2;
  static constexpr int64_t kAfterUpdate = 4;

  using Hook = std::function<void(int64_t id, float first)>;

  explicit Diamond(ExecutorOptions options)
      : executor_(ParseProgram(kText), scope_, Hooked(std::move(options))) {}

  // Returns the step's error. Nothing may be running by then.
  std::optional<Error> Run(Hook hook, const RunOptions& options = {}) {
    hook_ = std::move(hook);
    started_.clear();
    std::optional<Error> error = Attempt(scope_, [&] { Step(options); });
    EXPECT_EQ(running_, 0);
    return error;
  }

  void ExpectTheNextStepToWork(const RunOptions& options = {}) {
    hook_ = nullptr;
    const Tensor expected = Scalar(total() + 2 * (1 + 2 + 3));
    EXPECT_THAT(Step(options), ElementsAre(expected));
    EXPECT_EQ(scope_.Get("total"), expected);
  }

  float total() const { return scope_.Get("total").elements<float>()[0]; }

  // Whether a probe with this id or a later one started: on any device, or on
  // the one that was fed `first`.
  bool Reached(int64_t id, std::optional<float> first = {}) const {
    return std::ranges::any_of(started_, [&](const auto& call) {
      return call.first >= id && call.second == first.value_or(call.second);
    });
  }

 private:
  static constexpr std::string_view kText = R"(weft 1
    input x: float32[batch]
    buffer total = float32[] {0}
    top = Probe(x) {id = 0} name p0
    left = Probe(top) {id = 1} name p1
    right = Probe(top) {id = 2} name p2
    both = Add(left, right)
    sum = ReduceSum(both) {keepdims = 0}
    sum = Probe(sum) {id = 3} name p3
    total = Add(total, sum)
    seen = Probe(total) {id = 4} name p4
    output seen
  )";

  std::vector<Tensor> Step(const RunOptions& options) {
    return executor_.Run({{"x", Floats({1, 2, 3})}}, {}, options);
  }

  ExecutorOptions Hooked(ExecutorOptions options) {
    options.threads = 3;
    options.ops = WithProbe([this](int64_t id, float first) {
      {
        const std::scoped_lock lock(mutex_);
        started_.emplace(id, first);
      }
      if (hook_) hook_(id, first);
      // Gives a caller that is woken too early the time to show it.
      ++running_;
      std::this_thread::sleep_for(200us);
      --running_;
    });
    return options;
  }

  Hook hook_;
  std::mutex mutex_;
  std::set<std::pair<int64_t, float>> started_;
  std::atomic<int> running_ = 0;
  Scope scope_;
  ParallelExecutor executor_;
};

TEST_P(KnownFaultTest, AnyOpMayThrowAnything) {
  struct Thrown {
    std::function<void()> raise;
    ErrorCode code;
    std::string message;
  };
  const std::vector<Thrown> kinds = {
      {[] { Fail(kNotFound, "gone"); }, kNotFound, "gone"},
      {[] { throw std::out_of_range("too far"); }, kFailed, "too far"},
      {[] { throw 13; }, kFailed, "unknown"},
  };
  Diamond diamond(On(3));
  for (int64_t bad = 0; bad <= Diamond::kAfterUpdate; ++bad) {
    for (const Thrown& thrown : kinds) {
      SCOPED_TRACE(StrCat("probe ", bad, ", ", thrown.message));
      const std::optional<Error> error =
          diamond.Run([&](int64_t id, float first) {
            if (id == bad && (id > Diamond::kLastOnShards || first == 2))
              thrown.raise();
          });
      ASSERT_TRUE(error);
      EXPECT_EQ(error->code(), thrown.code);
      EXPECT_THAT(error->what(), HasSubstr(StrCat("Probe 'p", bad, "'")));
      EXPECT_THAT(error->what(), HasSubstr(thrown.message));
      EXPECT_FALSE(diamond.Reached(std::max(bad, Diamond::kLastOnShards) + 1));
      EXPECT_FALSE(bad == 0 && diamond.Reached(1, 2));
      // On a stream, an update counts as begun once it is queued.
      if (OnCpu() || bad == Diamond::kAfterUpdate) {
        EXPECT_EQ(error->changed_state(), bad == Diamond::kAfterUpdate);
      }
      diamond.ExpectTheNextStepToWork();
    }
  }
}

TEST_P(KnownFaultTest, TwoOpsMayThrowAtOnce) {
  Diamond diamond(On(3));
  std::atomic<int> arrived = 0;
  const std::optional<Error> error = diamond.Run([&](int64_t id, float first) {
    if (id != 0 || first == 2) return;
    ++arrived;
    // sim runs one kernel at a time.
    EXPECT_TRUE(!OnCpu() || Eventually([&] { return arrived == 2; }));
    Fail(first == 1 ? kNotFound : kUnsupported, "row ", first);
  });
  ASSERT_TRUE(error);
  EXPECT_THAT(error->code(), AnyOf(kNotFound, kUnsupported));
  EXPECT_THAT(
      error->what(),
      ContainsRegex(error->code() == kNotFound ? ":0: row 1" : ":2: row 3"));
  EXPECT_FALSE(diamond.Reached(Diamond::kLastOnShards + 1));
  diamond.ExpectTheNextStepToWork();
}

TEST_P(KnownFaultTest, AStepThatIsCancelledBeforehandRunsNothing) {
  Diamond diamond(On(3));
  std::stop_source source;
  diamond.ExpectTheNextStepToWork({.cancel = source.get_token()});
  source.request_stop();
  const std::optional<Error> error =
      diamond.Run(nullptr, {.cancel = source.get_token()});
  ASSERT_TRUE(error);
  EXPECT_EQ(error->code(), kCancelled);
  EXPECT_FALSE(error->changed_state());
  EXPECT_FALSE(diamond.Reached(0));
  diamond.ExpectTheNextStepToWork();
}

TEST_P(KnownFaultTest, AnotherThreadMayCancelAStepDuringAnyOp) {
  Diamond diamond(On(3));
  for (int64_t last = 0; last <= Diamond::kAfterUpdate; ++last) {
    SCOPED_TRACE(StrCat("probe ", last));
    std::stop_source source;
    std::once_flag once;
    const std::optional<Error> error = diamond.Run(
        [&](int64_t id, float) {
          if (id != last) return;
          std::call_once(once, [&] {
            std::thread([&] { source.request_stop(); }).join();
          });
        },
        {.cancel = source.get_token()});
    ASSERT_TRUE(error);
    EXPECT_EQ(error->code(), kCancelled);
    // What a stream has been given may still run.
    if (OnCpu()) {
      EXPECT_FALSE(diamond.Reached(std::max(last, Diamond::kLastOnShards) + 1));
      EXPECT_EQ(error->changed_state(), last == Diamond::kAfterUpdate);
    }
    diamond.ExpectTheNextStepToWork();
  }
}

TEST_P(KnownFaultTest, ACallsDeadlineReplacesTheExecutorsForThatCall) {
  const auto slow = [](int64_t id, float first) {
    if (id == 0 && first == 2) std::this_thread::sleep_for(50ms);
  };
  Diamond patient(On(3));
  std::optional<Error> error = patient.Run(slow, {.timeout = 5ms});
  ASSERT_TRUE(error);
  EXPECT_EQ(error->code(), kTimeout);
  EXPECT_THAT(error->what(), HasSubstr("0.005 s"));
  EXPECT_FALSE(patient.Run(slow));
  patient.ExpectTheNextStepToWork();

  ExecutorOptions options = On(3);
  options.timeout = 5ms;
  Diamond hasty(options);
  EXPECT_FALSE(hasty.Run(slow, {.timeout = 1h}));
  error = hasty.Run(slow);
  ASSERT_TRUE(error);
  EXPECT_EQ(error->code(), kTimeout);
  hasty.ExpectTheNextStepToWork({.timeout = 1h});
}

}  // namespace
}  // namespace weft::known_faults
