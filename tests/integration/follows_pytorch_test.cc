// Real models, from both of PyTorch's exporters, against PyTorch's own losses.
// Each epoch ends with a batch of 5 rows, fewer than there are devices at 8.

#include <string>
#include <tuple>
#include <utility>

#include "weft/framework/parallel_executor.h"
#include "weft/tests/framework/training/fixture_training.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

std::vector<double> Losses(const Training& training,
                           const ExecutorOptions& options) {
  Scope scope;
  ParallelExecutor executor(training.program, scope, options);
  bool first = true;
  return TrainFixture(training, [&](const TensorMap& feeds) {
    if (std::exchange(first, false)) {
      EXPECT_THAT(ExplainPlan(training.program, options, feeds).fallbacks,
                  ::testing::IsEmpty());
    }
    return executor.Run(feeds);
  });
}

using Setting = std::tuple<Backend, int, ReduceStrategy>;

class FollowsPyTorchTest : public ::testing::TestWithParam<Setting> {
 protected:
  static ExecutorOptions Options() {
    const auto [backend, devices, strategy] = GetParam();
    return {.devices = ParsePlaces(StrCat(backend, ":0-", devices - 1)),
            .threads = 2,
            .reduce = strategy};
  }
};

INSTANTIATE_TEST_SUITE_P(
    On, FollowsPyTorchTest,
    ::testing::Combine(::testing::Values(Backend::kCpu, Backend::kSim),
                       ::testing::Values(1, 2, 3, 8),
                       ::testing::Values(ReduceStrategy::kAllReduce,
                                         ReduceStrategy::kReduce)),
    [](const ::testing::TestParamInfo<Setting>& info) {
      const bool reduce = std::get<2>(info.param) == ReduceStrategy::kReduce;
      return StrCat(std::get<0>(info.param), std::get<1>(info.param),
                    reduce ? "_reduce" : "_all_reduce");
    });

TEST_P(FollowsPyTorchTest, WithEveryModelExporterAndOptimizer) {
  for (const FixtureCase& fixture : AllFixtureCases()) {
    EXPECT_TRUE(FollowsPyTorch(fixture,
                               Losses(MakeFixtureTraining(fixture), Options())))
        << ToString(fixture);
  }
}

TEST_P(FollowsPyTorchTest, AndTheBitsRepeatWhateverTheScheduleAndBuckets) {
  const Training training = MakeFixtureTraining({.model = "cnn"});
  ExecutorOptions other = Options();
  other.seed = 1;
  other.bucket_bytes = 0;
  EXPECT_EQ(Losses(training, Options()), Losses(training, other));
}

}  // namespace
}  // namespace weft
