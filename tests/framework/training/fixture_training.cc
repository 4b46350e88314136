#include "weft/tests/framework/training/fixture_training.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <string_view>

#include "weft/framework/io/model.h"
#include "weft/framework/io/tensor_files.h"
#include "weft/operators/builtin_ops.h"
#include "weft/platform/strings.h"

namespace weft {
namespace {

constexpr std::string_view kFolder = "tests/fixtures/";
constexpr int64_t kBatch = 16;
constexpr size_t kSteps = 20;
constexpr float kPixelScale = 0.00392157F;

std::map<std::string, OptimizerOptions> Optimizers() {
  return {
      {"adam", {.kind = Optimizer::kAdam}},
      {"sgd", {.kind = Optimizer::kSgd, .learning_rate = 0.1}},
      {"momentum",
       {.kind = Optimizer::kMomentum,
        .learning_rate = 0.05,
        .weight_decay = 0.01}},
      {"adamw", {.kind = Optimizer::kAdamW, .weight_decay = 0.1}},
      {"adam_clip",
       {.kind = Optimizer::kAdam, .weight_decay = 0.01, .clip_norm = 0.05}},
  };
}

// Up to a batch of rows from `begin` on, as T.
template <typename T>
Tensor Rows(const Tensor& all, int64_t begin) {
  Shape shape = all.shape();
  const int64_t row_size = all.size() / shape[0];
  shape[0] = std::min(kBatch, shape[0] - begin);
  const std::vector<T> elements = all.ToVector<T>();
  const auto first = elements.begin() + begin * row_size;
  return Tensor::Of<T>(shape, {first, first + shape[0] * row_size});
}

Tensor Pixels(const Tensor& images, int64_t begin) {
  Tensor pixels = Rows<float>(images, begin);
  for (float& pixel : pixels.elements<float>()) pixel *= kPixelScale;
  return pixels;
}

}  // namespace

std::string ToString(const FixtureCase& fixture) {
  return StrCat(fixture.model, "_", fixture.exporter, "_", fixture.optimizer);
}

std::vector<FixtureCase> AllFixtureCases() {
  std::vector<FixtureCase> cases;
  for (const char* model : {"mlp", "cnn"}) {
    for (const char* exporter : {"torchscript", "dynamo"}) {
      for (const auto& [optimizer, options] : Optimizers()) {
        cases.push_back({model, exporter, optimizer});
      }
    }
  }
  return cases;
}

Training MakeFixtureTraining(const FixtureCase& fixture) {
  const OpRegistry ops = BuiltinOps();
  const Program model = LoadProgram(
      StrCat(kFolder, fixture.model, "_", fixture.exporter, ".onnx"), ops);
  const Tensor images = ReadTensor(StrCat(kFolder, "images.npy"));
  return MakeTraining(model, ops, {{"x", Pixels(images, 0)}},
                      {.optimizer = Optimizers().at(fixture.optimizer)});
}

std::vector<double> TrainFixture(
    const Training& training,
    FunctionRef<std::vector<Tensor>(const TensorMap& feeds)> run) {
  const Tensor images = ReadTensor(StrCat(kFolder, "images.npy"));
  const Tensor labels = ReadTensor(StrCat(kFolder, "labels.npy"));
  std::vector<double> losses;
  int64_t begin = 0;
  while (losses.size() < kSteps) {
    const std::vector<Tensor> outputs =
        run({{"x", Pixels(images, begin)},
             {training.labels, Rows<int64_t>(labels, begin)}});
    losses.push_back(outputs.at(0).ToVector<double>().at(0));
    begin += kBatch;
    if (begin >= labels.size()) begin = 0;
  }
  return losses;
}

::testing::AssertionResult FollowsPyTorch(const FixtureCase& fixture,
                                          const std::vector<double>& losses) {
  const std::vector<double> expected =
      ReadTensor(StrCat(kFolder, "expected.safetensors#", fixture.model, ".",
                        fixture.optimizer, ".losses"))
          .ToVector<double>();
  if (losses.size() != expected.size()) {
    return ::testing::AssertionFailure()
           << StrCat(losses.size(), " losses instead of ", expected.size());
  }
  for (size_t i = 0; i < losses.size(); ++i) {
    const double limit = fixture.model == "cnn" && i >= 5 ? 1e-2 : 1e-4;
    if (std::abs(losses[i] - expected[i]) <= limit) continue;
    return ::testing::AssertionFailure()
           << StrCat(fixture, ": the loss at step ", i + 1, " is ", losses[i],
                     ", and PyTorch's is ", expected[i]);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace weft
