// Faults that users have met in other multi-device runtimes, each as a small
// case. The tests use only headers that weft.h exports. They do not include it,
// so that sanitized builds need not compile the ONNX importer.

#ifndef WEFT_TESTS_INTEGRATION_KNOWN_FAULTS_H_
#define WEFT_TESTS_INTEGRATION_KNOWN_FAULTS_H_

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "weft/framework/core/interpreter.h"
#include "weft/framework/io/text_format.h"
#include "weft/framework/parallel_executor.h"
#include "weft/framework/training/training.h"
#include "weft/tests/support/sanitizer.h"
#include "weft/tests/support/testing.h"

// Defined by a sanitizer's runtime, which replaces malloc.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t __sanitizer_get_current_allocated_bytes();

namespace weft::known_faults {

// Two threads, whatever the machine has.
inline ExecutorOptions OptionsFor(
    Backend backend, int devices,
    ReduceStrategy strategy = ReduceStrategy::kAllReduce) {
  return {.devices = ParsePlaces(StrCat(backend, ":0-", devices - 1)),
          .threads = 2,
          .reduce = strategy};
}

// Runs on cpu and sim, under each strategy.
class KnownFaultTest
    : public ::testing::TestWithParam<std::tuple<Backend, ReduceStrategy>> {
 protected:
  static bool OnCpu() { return std::get<0>(GetParam()) == Backend::kCpu; }
  static ExecutorOptions On(int devices) {
    return OptionsFor(std::get<0>(GetParam()), devices,
                      std::get<1>(GetParam()));
  }
};

inline Tensor Floats(const std::vector<float>& values) {
  return Tensor::Of({std::ssize(values)}, values);
}

inline Tensor Scalar(float value) { return Tensor::Of<float>({}, {value}); }

// Trains a perceptron from "x" to "scores". Layer i has the parameters "w<i>"
// and "b<i>", and `widths` starts with that of "x".
inline Training Perceptron(const std::vector<int64_t>& widths,
                           const TrainingOptions& options = {}) {
  Program model;
  model.AddInput({"x", DataType::kFloat32, {"batch", widths[0]}});
  for (size_t i = 0; i + 1 < widths.size(); ++i) {
    const std::string w = StrCat('w', i);
    const std::string b = StrCat('b', i);
    model.AddPersistent(
        {w, RandomTensor({DataType::kFloat32, {widths[i], widths[i + 1]}},
                         2 * i)});
    model.AddPersistent(
        {b, RandomTensor({DataType::kFloat32, {widths[i + 1]}}, 2 * i + 1)});
    if (i > 0) model.AddOp({"Tanh", {"scores"}, {"h"}});
    model.AddOp({"Gemm", {i > 0 ? "h" : "x", w, b}, {"scores"}});
  }
  model.AddOutput("scores");
  const Tensor x = Tensor::Filled({DataType::kFloat32, {2, widths[0]}}, 0);
  return MakeTraining(model, BuiltinOps(), {{"x", x}}, options);
}

// Random rows and labels for a Perceptron() of at least two classes.
inline TensorMap Batch(const Training& training, int64_t rows,
                       uint64_t seed = 0) {
  const int64_t width = *training.program.inputs()[0].dims[1].size;
  return {{"x", RandomTensor({DataType::kFloat32, {rows, width}}, 100 + seed)},
          {training.labels,
           RandomTensor({DataType::kInt64, {rows}}, 200 + seed, 0, 2)}};
}

inline TensorMap Snapshot(const Scope& scope) {
  TensorMap values;
  for (const std::string& name : scope.Names()) values[name] = scope.Get(name);
  return values;
}

inline void ExpectNear(const Scope& scope, const Scope& reference) {
  for (const auto& [name, value] : Snapshot(reference)) {
    EXPECT_THAT(scope.Get(name), TensorNear(value)) << name;
  }
}

// Takes a step with `executor`, which runs `program` on `scope`, and expects
// the results and the state that the interpreter reaches from the same start.
inline void ExpectReferenceStep(ParallelExecutor& executor,
                                const Program& program, const Scope& scope,
                                const TensorMap& feeds,
                                const std::vector<std::string>& fetches = {}) {
  Scope reference;
  for (const auto& [name, value] : Snapshot(scope)) reference.Set(name, value);
  const std::vector<Tensor> expected =
      Interpret(program, BuiltinOps(), reference, feeds, fetches);
  const std::vector<Tensor> actual = executor.Run(feeds, fetches);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_THAT(actual.at(i), TensorNear(expected[i])) << "result " << i;
  }
  ExpectNear(scope, reference);
}

// Adds the op `Probe(x) {id = N}`, which copies its input. Each time it runs,
// it calls `hook` with its id and the first element of that device's part.
inline OpRegistry WithProbe(
    const std::function<void(int64_t id, float first)>& hook) {
  OpRegistry ops = BuiltinOps();
  ops.Add({.type = "Probe",
           .attributes = {"id"},
           .shape = [](const Signature& op) { return op.inputs; },
           .labels = ElementwiseLabels,
           .cpu = [hook](PrepareContext& prepare) -> Kernel {
             return
                 [hook, id = prepare.signature.attributes.GetInt("id", 0),
                  size = prepare.inputs[0].size()](const KernelContext& run) {
                   hook(id, *run.input<float>(0));
                   std::copy_n(run.input<float>(0), size, run.output<float>(0));
                 };
           }});
  return ops;
}

// Waits for `condition`. Gives up only after so long that the cause is a hang.
inline bool Eventually(const std::function<bool()>& condition) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (Clock::now() > end) return condition();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

// What malloc has handed out and not got back.
inline int64_t LiveHeapBytes() {
  if constexpr (kSanitized) {
    return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
  } else {
    const struct mallinfo heap = mallinfo();
    return int64_t{heap.uordblks} + heap.hblkhd;
  }
}

}  // namespace weft::known_faults

#endif  // WEFT_TESTS_INTEGRATION_KNOWN_FAULTS_H_
