#include "weft/operators/softmax/softmax_ops.h"

#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "weft/operators/common/chunks.h"
#include "weft/operators/common/loop_nest.h"
#include "weft/operators/common/rules.h"
#include "weft/operators/common/vector_math.h"
#include "weft/operators/elementwise/functors.h"

namespace weft::operators {
namespace {

int AxisOf(const Signature& signature) {
  return ResolveAxis(signature.attributes.GetInt("axis", -1),
                     signature.inputs[0].rank());
}

// The contiguous elements along the axis. `output` is none of the inputs.
template <typename T>
struct Line {
  std::array<const T*, 2> inputs;
  int64_t size;
  T* output;
};

// Writes exp(x - maximum), which cannot overflow, and returns its sum.
template <typename T>
T Exponentiate(const T* x, int64_t size, T maximum, T* y) {
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) y[i] = x[i] - maximum;
  Transform<functors::Exp>(y, size, y);
  return SumOf(y, size);
}

struct Softmax {
  template <typename T>
  void operator()(Line<T> line) const {
    const T* x = line.inputs[0];
    const T sum = Exponentiate(x, line.size, MaxOf(x, line.size), line.output);
#pragma omp simd
    for (int64_t i = 0; i < line.size; ++i) line.output[i] /= sum;
  }
};

struct LogSoftmax {
  template <typename T>
  void operator()(Line<T> line) const {
    const T* x = line.inputs[0];
    const T maximum = MaxOf(x, line.size);
    const T log_sum =
        std::log(Exponentiate(x, line.size, maximum, line.output));
#pragma omp simd
    for (int64_t i = 0; i < line.size; ++i) {
      line.output[i] = (x[i] - maximum) - log_sum;
    }
  }
};

struct LogSoftmaxGrad {
  template <typename T>
  void operator()(Line<T> line) const {
    const T* dy = line.inputs[0];
    const T* y = line.inputs[1];
    const T sum = SumOf(dy, line.size);
    T* dx = line.output;
    Transform<functors::Exp>(y, line.size, dx);
#pragma omp simd
    for (int64_t i = 0; i < line.size; ++i) dx[i] = dy[i] - dx[i] * sum;
  }
};

// A line that is strided goes through `buffer`, which holds one for the output
// and one for each input.
template <typename Function, typename T>
void RunLine(const KernelContext& run, AxisSizes sizes, int64_t index,
             T* buffer) {
  const auto [outer, size, inner] = sizes;
  const int inputs = static_cast<int>(run.inputs.size());
  Line<T> line{.size = size};
  if (inner == 1) {
    for (int i = 0; i < inputs; ++i)
      line.inputs[i] = run.input<T>(i) + index * size;
    line.output = run.output<T>(0) + index * size;
    Function{}(line);
    return;
  }
  const int64_t first = index / inner * size * inner + index % inner;
  for (int i = 0; i < inputs; ++i, buffer += size) {
    for (int64_t j = 0; j < size; ++j)
      buffer[j] = run.input<T>(i)[first + j * inner];
    line.inputs[i] = buffer;
  }
  line.output = buffer;
  Function{}(line);
  for (int64_t j = 0; j < size; ++j)
    run.output<T>(0)[first + j * inner] = buffer[j];
}

template <typename Function>
Kernel PrepareLines(PrepareContext& context) {
  const AxisSizes sizes =
      AroundAxis(context.inputs[0].shape, AxisOf(context.signature));
  const Chunks chunks(sizes.outer * sizes.inner, 4 * sizes.size,
                      context.threads);
  const int64_t buffer_size =
      sizes.inner == 1 ? 0 : (std::ssize(context.inputs) + 1) * sizes.size;
  return DispatchFloats(context.inputs[0].dtype, [&]<typename T>(T) -> Kernel {
    context.scratch_bytes = chunks.count() * buffer_size * sizeof(T);
    return [=](const KernelContext& run) {
      chunks.Run(run.pool, [&](const Chunks::Chunk& chunk) {
        T* buffer = static_cast<T*>(run.scratch) + chunk.index * buffer_size;
        for (int64_t i = chunk.begin; i < chunk.end; ++i) {
          RunLine<Function>(run, sizes, i, buffer);
        }
      });
    };
  });
}

Values SoftmaxGradient(Rewriter& rewriter, const GradientCall& call) {
  const Value y = call.outputs[0];
  const Value dy = call.output_gradients[0];
  const Value mean = rewriter.Emit(
      "weft.Sum", {rewriter.Emit("Mul", {dy, y}),
                   rewriter.Ints({call.attributes.GetInt("axis", -1)})});
  return {rewriter.Emit("Mul", {y, rewriter.Emit("Sub", {dy, mean})})};
}

Values LogSoftmaxGradient(Rewriter& rewriter, const GradientCall& call) {
  return {rewriter.Emit("weft.LogSoftmaxGrad",
                        {call.output_gradients[0], call.outputs[0]},
                        call.attributes)};
}

OpDef AlongAxis(OpDef def) {
  def.attributes = {"axis"};
  def.shape = [](const Signature& signature) -> Types {
    CheckSupported(signature.inputs[0].dtype, kFloats);
    CheckType("dy", signature.inputs[0], signature.inputs.back());
    AxisOf(signature);
    return {signature.inputs[0]};
  };
  def.labels = [](const Signature& signature) -> AxisLabels {
    std::vector<int> labels = EachAxis(signature.inputs[0].rank());
    labels[AxisOf(signature)] = AxisLabels::kWhole;
    return {.inputs = std::vector(signature.inputs.size(), labels),
            .outputs = {labels}};
  };
  return def;
}

}  // namespace

void RegisterSoftmaxOps(OpRegistry& ops) {
  ops.Add(AlongAxis({.type = "Softmax",
                     .summary = "exp(x), scaled to sum to 1 along an axis",
                     .gradient = SoftmaxGradient,
                     .cpu = PrepareLines<Softmax>}));
  ops.Add(AlongAxis({.type = "LogSoftmax",
                     .summary = "The logarithm of Softmax",
                     .gradient = LogSoftmaxGradient,
                     .cpu = PrepareLines<LogSoftmax>}));
  ops.Add(AlongAxis({.type = "weft.LogSoftmaxGrad",
                     .summary = "LogSoftmax's gradient, from dy and y",
                     .inputs = {2},
                     .cpu = PrepareLines<LogSoftmaxGrad>}));
}

}  // namespace weft::operators
