// The fixture mlp, trained on GPUs, against PyTorch's losses.

#include <string>
#include <vector>

#include "weft/framework/core/interpreter.h"
#include "weft/framework/parallel_executor.h"
#include "weft/platform/cuda/backend.h"
#include "weft/tests/framework/training/fixture_training.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

class GpuTraining : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const auto gpus = std::ssize(cuda::DescribeGpus());
    for (const Place place : places_) {
      if (place.backend == Backend::kCuda && place.index >= gpus) {
        GTEST_SKIP() << "needs " << ToString(place);
      }
    }
  }

  void ExpectPyTorchsLosses(const FixtureCase& fixture, ReduceStrategy reduce) {
    const Training training = MakeFixtureTraining(fixture);
    Scope scope;
    ParallelExecutor executor(training.program, scope,
                              {.devices = places_, .reduce = reduce});
    EXPECT_TRUE(FollowsPyTorch(
        fixture, TrainFixture(training, [&](const TensorMap& feeds) {
          return executor.Run(feeds);
        })));
  }

  std::vector<Place> places_ = ParsePlaces(GetParam());
};

TEST_P(GpuTraining, FollowsPyTorchWithEveryOptimizer) {
  for (const FixtureCase& fixture : AllFixtureCases()) {
    if (fixture.model == "mlp" && fixture.exporter == "torchscript") {
      ExpectPyTorchsLosses(fixture, ReduceStrategy::kAllReduce);
    }
  }
}

TEST_P(GpuTraining, FollowsPyTorchWhenEachUpdateHasAnOwner) {
  ExpectPyTorchsLosses({.exporter = "dynamo"}, ReduceStrategy::kReduce);
}

TEST_P(GpuTraining, GoesOnAfterABadLabel) {
  const Training training = MakeFixtureTraining({});
  TensorMap feeds = {
      {"x", RandomTensor({DataType::kFloat32, {4, 1, 28, 28}}, 1)},
      {training.labels, Tensor::Of<int64_t>({4}, {1, 2, 3, 10})}};
  Scope scope;
  ParallelExecutor executor(training.program, scope, {.devices = places_});
  EXPECT_THAT([&] { executor.Run(feeds); },
              ThrowsError(ErrorCode::kInvalidArgument, "label 10"));

  // The failed step may have updated some variables, so start afresh.
  Scope start;
  for (const Persistent& persistent : training.program.persistents()) {
    scope.Set(persistent.name, persistent.initial);
  }
  feeds[training.labels] = Tensor::Of<int64_t>({4}, {1, 2, 3, 9});
  for (int step = 0; step < 2; ++step) {
    EXPECT_THAT(
        executor.Run(feeds)[0],
        TensorNear(Interpret(training.program, BuiltinOps(), start, feeds)[0],
                   1e-4));
  }
}

// Eight devices leave some without a row of the short batches.
INSTANTIATE_TEST_SUITE_P(Gpu, GpuTraining,
                         ::testing::Values("cuda:0", "cuda:0,0,0",
                                           "cuda:0,0,0,0,0,0,0,0",
                                           "cpu:0,cuda:0", "cuda:1,0"));

}  // namespace
}  // namespace weft
