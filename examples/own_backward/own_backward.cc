// A host that has a backward pass and an update of its own, and needs none of
// weft's gradients. It writes its ops for one device, lends its own memory, and
// weft runs them on four.
//
// The model is y = softsign(x w), fitted by least squares.

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "weft/weft.h"

namespace {

constexpr int64_t kRows = 250;  // Need not divide by the number of devices.
constexpr int64_t kFeatures = 8;
constexpr weft::DataType kFloat = weft::DataType::kFloat32;

float Softsign(float z) { return z / (1 + std::abs(z)); }

// An op that applies `function` to each pair of elements. The kernel sees only
// one device's rows; `labels` is what tells weft that it may.
template <typename Function>
weft::OpDef PairwiseOp(const char* type, Function function) {
  return {
      .type = type,
      .inputs = {2},
      .shape =
          [](const weft::Signature& op) {
            if (op.inputs[0].dtype != kFloat || op.inputs[0] != op.inputs[1]) {
              weft::Fail(weft::ErrorCode::kInvalidArgument,
                         "the inputs must be float32, and of one shape");
            }
            return std::vector{op.inputs[0]};
          },
      .labels = weft::ElementwiseLabels,
      .in_place = {{0, 0}},
      .cpu = [function](weft::PrepareContext& prepare) -> weft::Kernel {
        const int64_t size = prepare.outputs[0].size();
        return [function, size](const weft::KernelContext& context) {
          const auto* a = context.input<float>(0);
          const auto* b = context.input<float>(1);
          auto* result = context.output<float>(0);
          for (int64_t i = 0; i < size; ++i) result[i] = function(a[i], b[i]);
        };
      },
  };
}

weft::OpRegistry HostOps() {
  weft::OpRegistry ops = weft::BuiltinOps();
  ops.Add(PairwiseOp("host.SoftsignError", [](float z, float target) {
    return Softsign(z) - target;
  }));
  ops.Add(PairwiseOp("host.SoftsignGrad", [](float error, float z) {
    return error / ((1 + std::abs(z)) * (1 + std::abs(z)));
  }));
  ops.Add(PairwiseOp("host.Descend", [](float w, float gradient) {
    return w - 4 * gradient / kRows;
  }));
  return ops;
}

weft::Program TrainingStep() {
  weft::Program program;
  program.AddInput({"x", kFloat, {"batch", kFeatures}});
  program.AddInput({"target", kFloat, {"batch", 1}});
  program.AddPersistent(
      {"w", weft::Tensor::Filled({kFloat, {kFeatures, 1}}, 0)});

  program.AddOp({"MatMul", {"x", "w"}, {"z"}});
  program.AddOp({"host.SoftsignError", {"z", "target"}, {"error"}});

  program.AddOp({"host.SoftsignGrad", {"error", "z"}, {"dz"}});
  program.AddOp({"Gemm", {"x", "dz"}, {"dw"}, {{"transA", 1}}});
  program.AddOp({"host.Descend", {"w", "dw"}, {"w"}});

  program.AddOutput("error");
  return program;
}

// The host's own memory. The targets come from weights of 0.1, 0.2 and so on.
struct Data {
  Data() : x(kRows * kFeatures), target(kRows) {
    std::mt19937 random(1);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (int64_t i = 0; i < kRows * kFeatures; ++i) {
      x[i] = uniform(random);
      target[i / kFeatures] +=
          x[i] * 0.1F * static_cast<float>(i % kFeatures + 1);
    }
    for (float& value : target) value = Softsign(value);
  }

  std::vector<float> x;
  std::vector<float> target;
};

double MeanSquare(const weft::Tensor& errors) {
  double sum = 0;
  for (float error : errors.elements<float>()) sum += error * error;
  return sum / kRows;
}

bool Train() {
  Data data;
  const weft::TensorMap feeds = {
      {"x", weft::Tensor::Borrow({kFloat, {kRows, kFeatures}}, data.x.data())},
      {"target",
       weft::Tensor::Borrow({kFloat, {kRows, 1}}, data.target.data())},
  };
  const weft::Program program = TrainingStep();
  const weft::ExecutorOptions options = {
      .devices = weft::ParsePlaces("cpu:0-3"),
      .reduce = weft::ReduceStrategy::kReduce,
      .ops = HostOps(),
  };

  // The gradient is reduced to the device that owns w, the new w is broadcast,
  // and the errors are gathered for the caller.
  bool ok = true;
  const weft::PlanReport plan = weft::ExplainPlan(program, options, feeds);
  for (const char* kind : {"reduce", "broadcast", "gather"}) {
    std::printf("%s handles: %d\n", kind, plan.handle_counts.at(kind));
    ok = ok && plan.handle_counts.at(kind) == 1;
  }

  weft::Scope scope;
  weft::ParallelExecutor executor(program, scope, options);
  for (int step = 0; step <= 200; ++step) {
    const double loss = MeanSquare(executor.Run(feeds)[0]);
    if (step % 40 == 0) std::printf("step %3d  loss %.3g\n", step, loss);
  }

  const std::vector<float> w = scope.Get("w").ToVector<float>();
  std::printf("w =");
  for (size_t i = 0; i < w.size(); ++i) {
    std::printf(" %.3f", w[i]);
    ok = ok && std::abs(w[i] - 0.1 * static_cast<double>(i + 1)) < 1e-3;
  }
  std::printf("\n");
  return ok;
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
