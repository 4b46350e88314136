// A model split over two devices. Device 0 alone keeps a large table of
// embeddings, and device 1 the layer on top. The table's gradient is sparse: it
// has only the rows that the batch looked up.
//
// The task is to tell whether the ids in a bag are odd or even.

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "weft/weft.h"

namespace {

constexpr int64_t kTableRows = 100'000;
constexpr int64_t kIdsInUse = 200;
constexpr int64_t kWidth = 8;
constexpr int64_t kBatch = 64;
constexpr int64_t kBag = 4;

weft::Tensor Random(const weft::Shape& shape, std::mt19937& random) {
  weft::Tensor tensor({weft::DataType::kFloat32, shape});
  std::uniform_real_distribution<float> uniform(-0.5, 0.5);
  for (float& value : tensor.elements<float>()) value = uniform(random);
  return tensor;
}

weft::Program Model(std::mt19937& random) {
  weft::Program model;
  model.AddInput({"ids", weft::DataType::kInt64, {"batch", kBag}});
  model.AddPersistent({.name = "table",
                       .initial = Random({kTableRows, kWidth}, random),
                       .device = 0});
  model.AddPersistent(
      {.name = "w", .initial = Random({kWidth, 2}, random), .device = 1});
  model.AddOp({"Constant",
               {},
               {"axes"},
               {{"value", weft::Tensor::Of<int64_t>({1}, {1})}}});

  model.AddOp({.type = "Gather",
               .inputs = {"table", "ids"},
               .outputs = {"words"},
               .device = 0});
  model.AddOp({.type = "ReduceMean",
               .inputs = {"words", "axes"},
               .outputs = {"bags"},
               .attributes = {{"keepdims", 0}},
               .device = 0});
  model.AddOp({.type = "MatMul",
               .inputs = {"bags", "w"},
               .outputs = {"scores"},
               .device = 1});
  model.AddOutput("scores");
  return model;
}

struct Batch {
  explicit Batch(std::mt19937& random) {
    for (int64_t row = 0; row < kBatch; ++row) {
      const int64_t odd = row % 2;
      labels.elements<int64_t>()[row] = odd;
      for (int64_t& id : ids.elements<int64_t>().subspan(row * kBag, kBag)) {
        id = static_cast<int64_t>(random() % (kIdsInUse / 2)) * 2 + odd;
      }
    }
  }

  weft::Tensor ids{{weft::DataType::kInt64, {kBatch, kBag}}};
  weft::Tensor labels{{weft::DataType::kInt64, {kBatch}}};
};

bool Train() {
  std::mt19937 random(1);
  weft::Program program = Model(random);
  const weft::OpRegistry ops = weft::BuiltinOps();
  const Batch example(random);
  const weft::Criterion criterion =
      weft::AddLoss(program, ops, {{"ids", example.ids}});
  const auto feeds = [&](const Batch& batch) -> weft::TensorMap {
    return {{"ids", batch.ids}, {criterion.labels, batch.labels}};
  };
  const std::vector<weft::Gradient> gradients = weft::AddGradients(
      program, ops, feeds(example), criterion.loss, {"table", "w"});
  weft::AddOptimizer(program, gradients,
                     {.kind = weft::Optimizer::kSgd, .learning_rate = 2});

  weft::Scope scope;
  weft::ParallelExecutor executor(program, scope,
                                  {.devices = weft::ParsePlaces("cpu:0-1")});
  weft::Scope reference;  // For the interpreter, which knows no devices.
  float loss = 0;
  bool ok = true;
  for (int step = 0; step <= 200; ++step) {
    const weft::TensorMap batch = feeds(Batch(random));
    const std::vector<weft::Tensor> results =
        executor.Run(batch, {criterion.loss, gradients[0].gradient});
    loss = results[0].elements<float>()[0];
    const weft::SelectedRows* rows = results[1].selected_rows();
    if (rows == nullptr) return false;
    if (step < 10) {
      const weft::Tensor expected =
          weft::Interpret(program, ops, reference, batch)[0];
      ok = ok && std::abs(loss - expected.elements<float>()[0]) < 1e-5;
    }
    if (step % 50 == 0) {
      std::printf(
          "step %3d  loss %.4f  the table's gradient has %zu of %ld rows\n",
          step, loss, rows->rows.size(), rows->height);
    }
  }
  return ok && loss < 0.05;
}

}  // namespace

int main() {
  try {
    return Train() ? 0 : 1;
  } catch (const weft::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
