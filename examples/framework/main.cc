// Fits a sine wave with the miniature framework. One executor trains on four
// devices, without the caller waiting for its steps; another evaluates on two,
// on the same parameters.

#include <cmath>
#include <cstdio>
#include <future>
#include <vector>

#include "tiny.h"

namespace {

weft::TensorMap Wave(int64_t rows) {
  std::vector<float> x;
  std::vector<float> y;
  for (int64_t row = 0; row < rows; ++row) {
    x.push_back(6 * static_cast<float>(row) / static_cast<float>(rows) - 3);
    y.push_back(std::sin(2 * x.back()));
  }
  return {{"x", weft::Tensor::Of({rows, 1}, x)},
          {"y", weft::Tensor::Of({rows, 1}, y)}};
}

bool Fit() {
  tiny::Model model;
  const tiny::Var hidden = Snake(model.Linear(model.Input("x", 1), 1, 16));
  const tiny::Var guess = model.Linear(hidden, 16, 1);
  const tiny::Var error = guess - model.Input("y", 1);
  const tiny::Var loss = Mean(error * error);

  const weft::TensorMap data = Wave(250);
  const weft::Program training = model.Minimizing(loss, data);

  // weft takes an op's layout rule on trust, so try it on many devices.
  const weft::VerifyReport report =
      weft::Verify(training, data, {}, {.executor = {.ops = tiny::Ops()}});
  if (report.difference) {
    std::puts(ToString(*report.difference).c_str());
    return false;
  }

  weft::Scope scope;
  weft::ParallelExecutor trainer(
      training, scope,
      {.devices = weft::ParsePlaces("cpu:0-3"), .ops = tiny::Ops()});
  weft::ParallelExecutor evaluator(
      model.Computing(loss), scope,
      {.devices = weft::ParsePlaces("cpu:0-1"), .ops = tiny::Ops()});
  float held_out = 0;
  for (int epoch = 1; epoch <= 5; ++epoch) {
    std::vector<std::future<std::vector<weft::Tensor>>> steps;
    for (int step = 0; step < 200; ++step)
      steps.push_back(trainer.RunAsync(data));
    const weft::TensorMap other_data = Wave(37);  // Made while they run.
    for (auto& step : steps) step.get();          // Throws what the step did.

    held_out = evaluator.Run(other_data)[0].elements<float>()[0];
    std::printf("epoch %d  held-out loss %.5f\n", epoch, held_out);
  }
  return held_out < 0.01;  // Guessing 0 would give 0.5.
}

}  // namespace

int main() {
  try {
    return Fit() ? 0 : 1;
  } catch (const weft::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
