// Trains the models in tests/fixtures as PyTorch did, on whatever runs a step.
//
//   const Training training = MakeFixtureTraining(fixture);
//   ParallelExecutor executor(training.program, scope, options);
//   const std::vector<double> losses = TrainFixture(
//       training, [&](const TensorMap& feeds) { return executor.Run(feeds); });
//   EXPECT_TRUE(FollowsPyTorch(fixture, losses));

#ifndef WEFT_TESTS_FRAMEWORK_TRAINING_FIXTURE_TRAINING_H_
#define WEFT_TESTS_FRAMEWORK_TRAINING_FIXTURE_TRAINING_H_

#include <string>
#include <vector>

#include "gtest/gtest-assertion-result.h"
#include "weft/framework/core/tensor.h"
#include "weft/framework/training/training.h"
#include "weft/platform/function_ref.h"

namespace weft {

struct FixtureCase {
  std::string model = "mlp";             // Or "cnn".
  std::string exporter = "torchscript";  // Or "dynamo".
  std::string optimizer = "adam";        // A case in tests/fixtures/README.md.
};

// "mlp_torchscript_adam", which can name a test.
std::string ToString(const FixtureCase& fixture);

// Both models from both exporters, with all five optimizers.
std::vector<FixtureCase> AllFixtureCases();

Training MakeFixtureTraining(const FixtureCase& fixture);

// Takes PyTorch's 20 steps, short batches included, and returns their losses.
// `run` takes one step of `training.program`, and returns its outputs.
std::vector<double> TrainFixture(
    const Training& training,
    FunctionRef<std::vector<Tensor>(const TensorMap& feeds)> run);

// Whether every loss is within 1e-4 of PyTorch's. ReLU and pooling amplify
// rounding, so after five steps "cnn" is allowed 1e-2.
::testing::AssertionResult FollowsPyTorch(const FixtureCase& fixture,
                                          const std::vector<double>& losses);

}  // namespace weft

#endif  // WEFT_TESTS_FRAMEWORK_TRAINING_FIXTURE_TRAINING_H_
