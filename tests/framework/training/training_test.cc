#include "weft/framework/training/training.h"

#include <cmath>
#include <string>
#include <vector>

#include "weft/framework/core/interpreter.h"
#include "weft/framework/io/text_format.h"
#include "weft/operators/builtin_ops.h"
#include "weft/tests/framework/training/fixture_training.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

using ::testing::ElementsAre;

Program Parse(const std::string& text) {
  return ParseProgram("weft 1\n" + text);
}

// Adds a bias of zeros, so that the first loss is that of `x` itself.
Program Passthrough(const std::string& axes, const std::string& rest = "") {
  return Parse(StrCat("input x: float64[", axes,
                      "]\nparameter b = float64[1] {0}\ny = Add(x, b)\n", rest,
                      "\noutput y"));
}

Tensor LogOf(Shape shape, std::vector<double> probabilities) {
  for (double& p : probabilities) p = std::log(p);
  return Tensor::Of(std::move(shape), probabilities);
}

double FirstLoss(const Program& model, const Tensor& x, const Tensor& labels,
                 const TrainingOptions& options = {}) {
  const OpRegistry ops = BuiltinOps();
  const Training training = MakeTraining(model, ops, {{"x", x}}, options);
  Scope scope;
  return Interpret(training.program, ops, scope,
                   {{"x", x}, {training.labels, labels}})
      .at(0)
      .elements<double>()[0];
}

TEST(CrossEntropyTest, IsTheMeanOverLabelsThatAreNotIgnored) {
  EXPECT_NEAR(FirstLoss(Passthrough("batch, 2"),
                        LogOf({3, 2}, {0.5, 0.5, 0.1, 0.9, 0.75, 0.25}),
                        Tensor::Of<int64_t>({3}, {0, -100, 1})),
              -std::log(0.5 * 0.25) / 2, 1e-12);
}

TEST(CrossEntropyTest, FindsTheClassesOnAnyAxis) {
  const Program model = Passthrough("batch, 2, 2");
  const Tensor x = LogOf({1, 2, 2}, {1, 3, 4, 4});
  const Tensor labels = Tensor::Of<int64_t>({1, 2}, {1, 0});
  EXPECT_NEAR(FirstLoss(model, x, labels), -std::log(0.75 * 0.5) / 2, 1e-12);
  EXPECT_NEAR(FirstLoss(model, x, labels, {.class_axis = 1}),
              -std::log(0.8 * 3 / 7) / 2, 1e-12);
}

TEST(CrossEntropyTest, LabelsNeverBroadcast) {
  EXPECT_THAT(
      [] {
        FirstLoss(Passthrough("batch, 3, 2"),
                  Tensor::Filled({DataType::kFloat64, {2, 3, 2}}, 0),
                  Tensor::Of<int64_t>({2, 1}, {0, 1}));
      },
      ThrowsError(ErrorCode::kInvalidArgument, "[2, 1]"));
}

TEST(CrossEntropyTest, LabelsTakeTheBatchNameWhereTheBatchIs) {
  const Program model =
      Passthrough("rows, 3, 2", "y = Transpose(y) {perm = [1, 0, 2]}");
  const Training training =
      MakeTraining(model, BuiltinOps(),
                   {{"x", Tensor::Filled({DataType::kFloat64, {3, 3, 2}}, 0)}});
  EXPECT_EQ(ToString(training.program.inputs().back()), "int64[?, rows]");
}

TEST(CrossEntropyTest, RefusesOutputsThatHaveNoClasses) {
  const auto train = [](const Shape& shape, int class_axis) {
    return [=] {
      MakeTraining(Passthrough(Join(shape)), BuiltinOps(),
                   {{"x", Tensor::Filled({DataType::kFloat64, shape}, 0)}},
                   {.class_axis = class_axis});
    };
  };
  constexpr ErrorCode kCode = ErrorCode::kInvalidArgument;
  EXPECT_THAT(train({4}, -1), ThrowsError(kCode, "an axis of rows"));
  EXPECT_THAT(train({4, 1}, -1), ThrowsError(kCode, "two or more classes"));
  EXPECT_THAT(train({4, 3}, 2), ThrowsError(kCode, "on axis 2"));
}

// Its variables have the names that training would like for its own.
constexpr const char* kClassifier = R"(
    input x: float32[batch, 2]
    parameter labels = float32[2, 3] {1, 2, 3, -1, 0.5, 0}
    loss = MatMul(x, labels)
    scores = Identity(loss)
)";

TEST(TrainingTest, AModelEndingInSoftmaxTrainsExactlyAsWithoutIt) {
  const OpRegistry ops = BuiltinOps();
  const Tensor x = RandomTensor({DataType::kFloat32, {3, 2}}, 1);
  const auto train = [&](const std::string& ending, bool has_softmax) {
    const Training training =
        MakeTraining(Parse(kClassifier + ending), ops, {{"x", x}});
    EXPECT_EQ(training.cross_entropy.value().bypassed_softmax, has_softmax);
    Scope scope;
    for (int i = 0; i < 3; ++i) {
      Interpret(
          training.program, ops, scope,
          {{"x", x}, {training.labels, Tensor::Of<int64_t>({3}, {2, 0, 1})}});
    }
    return scope.Get("labels");
  };
  const Tensor plain = train("output scores", false);
  EXPECT_NE(plain.elements<float>()[0], 1);
  EXPECT_EQ(
      train("scores = Softmax(scores)\ny = Identity(scores)\noutput y", true),
      plain);
  EXPECT_NE(train("y = Softmax(scores) {axis = 0}\noutput y", false), plain);
}

TEST(TrainingTest, LowersTheModelsOwnLossAndEvaluatesWithoutChangingAnything) {
  const Program model = Parse(R"(
      parameter w = float32[1] {3}
      buffer seen = float32[] {0}
      error = ReduceSumSquare(w) {keepdims = 0}
      seen = Add(seen, error)
      output w)");
  const OpRegistry ops = BuiltinOps();
  const Training training = MakeTraining(
      model, ops, {},
      {.loss = "error",
       .optimizer = {.kind = Optimizer::kSgd, .learning_rate = 0.25}});
  Scope scope;
  EXPECT_THAT(Interpret(training.program, ops, scope, {}),
              ElementsAre(Tensor::Of<float>({}, {9})));
  EXPECT_THAT(Interpret(training.evaluation, ops, scope, {}),
              ElementsAre(Tensor::Of<float>({}, {2.25})));
  EXPECT_EQ(scope.Get("w"), Tensor::Of<float>({1}, {1.5}));
  EXPECT_EQ(scope.Get("seen"), Tensor::Of<float>({}, {9}));
  EXPECT_EQ(scope.Get(training.step), Tensor::Of<int64_t>({}, {1}));
}

class ParametersTest : public ::testing::Test {
 protected:
  Training Make(const std::string& freeze, const std::string& train) const {
    return MakeTraining(model_, BuiltinOps(), {},
                        {.loss = "loss", .freeze = freeze, .train = train});
  }

  // The persistents that a step changes, which must be those it reports.
  std::vector<std::string> Trained(const std::string& freeze = "",
                                   const std::string& train = "") const {
    const Training training = Make(freeze, train);
    Scope scope;
    Interpret(training.program, BuiltinOps(), scope, {});
    std::vector<std::string> names;
    for (size_t i = 0; i < training.parameters.size(); ++i) {
      const Parameter& parameter = training.parameters[i];
      const bool changed =
          scope.Get(parameter.name) != model_.persistents()[i].initial;
      EXPECT_EQ(parameter.trained, changed) << parameter.name;
      if (changed) names.push_back(parameter.name);
    }
    return names;
  }

  const Program model_ = Parse(R"(
      persistent fc1.weight = float32[1] {1}
      persistent fc2.weight = float32[1] {1}
      persistent scale = float32[] {1}
      persistent unused = float32[1] {1}
      persistent count = int64[1] {1}
      parameter temperature = float32[] {1}
      buffer mask = float32[1] {1}
      loss = Mul(fc1.weight, fc2.weight)
      loss = Mul(loss, scale)
      loss = Mul(loss, temperature)
      loss = Mul(loss, mask))");
};

TEST_F(ParametersTest, MarksDecideAndOtherwiseTensorsWithAGradientTrain) {
  EXPECT_THAT(Trained(),
              ElementsAre("fc1.weight", "fc2.weight", "temperature"));
  EXPECT_EQ(Make("", "").parameters[3].reason,
            "the loss does not depend on it");
}

TEST_F(ParametersTest, PatternsOverrideAndTrainWinsOverFreeze) {
  EXPECT_THAT(Trained(R"(fc\d)"), ElementsAre("temperature"));
  EXPECT_THAT(Trained(".", "fc2|mask|scale|count"),
              ElementsAre("fc2.weight", "scale", "mask"));
}

TEST_F(ParametersTest, RefusesPatternsThatAreWrongOrLeaveNothing) {
  constexpr ErrorCode kCode = ErrorCode::kInvalidArgument;
  EXPECT_THAT([&] { Make("fc(", ""); },
              ThrowsError(kCode, "not a regular expression"));
  EXPECT_THAT([&] { Make("", "fc3"); },
              ThrowsError(kCode, "'fc3' matches no parameter"));
  EXPECT_THAT([&] { Make(".", ""); }, ThrowsError(kCode, "nothing to train"));
}

TEST_F(ParametersTest, RunningStatisticsAreFixed) {
  const Program model = Parse(R"(
      input x: float32[batch, 1]
      persistent scale = float32[1] {1}
      persistent bias = float32[1] {0}
      persistent mean = float32[1] {0}
      persistent variance = float32[1] {1}
      persistent average = float32[1] {0}
      y = BatchNormalization(x, scale, bias, mean, variance)
      average = Add(average, bias))");
  std::vector<bool> trained;
  for (const Parameter& parameter : ChooseParameters(model, "", "")) {
    trained.push_back(parameter.trained);
  }
  EXPECT_THAT(trained, ElementsAre(true, true, false, false, false));
}

class FixtureTest : public ::testing::TestWithParam<FixtureCase> {};

TEST_P(FixtureTest, FollowsPyTorchsLosses) {
  const OpRegistry ops = BuiltinOps();
  const Training training = MakeFixtureTraining(GetParam());
  Scope scope;
  const std::vector<double> losses =
      TrainFixture(training, [&](const TensorMap& feeds) {
        return Interpret(training.program, ops, scope, feeds);
      });
  EXPECT_TRUE(FollowsPyTorch(GetParam(), losses));
}

INSTANTIATE_TEST_SUITE_P(All, FixtureTest,
                         ::testing::ValuesIn(AllFixtureCases()),
                         [](const auto& test) { return ToString(test.param); });

}  // namespace
}  // namespace weft
