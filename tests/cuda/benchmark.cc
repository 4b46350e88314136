// The step time of the full-size mlp, and the bandwidth of collectives: on one
// GPU, on two logical devices that share it, and on all GPUs if there are more.

#include <benchmark/benchmark.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "weft/framework/parallel_executor.h"
#include "weft/framework/training/training.h"
#include "weft/platform/backends.h"
#include "weft/platform/cuda/backend.h"
#include "weft/tests/cuda/gpu_memory.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

Program Mlp() {
  const std::vector<int64_t> widths = {784, 200, 200, 200, 200, 10};
  Program program;
  program.AddInput({"x", DataType::kFloat32, {"batch", widths[0]}});
  for (size_t i = 1; i < widths.size(); ++i) {
    const std::string w = StrCat("w", i);
    const std::string b = StrCat("b", i);
    const Shape shape = {widths[i], widths[i - 1]};
    program.AddPersistent(
        {w, RandomTensor({DataType::kFloat32, shape}, i, -0.05, 0.05)});
    program.AddPersistent(
        {b, Tensor::Filled({DataType::kFloat32, {widths[i]}}, 0)});
    if (i > 1) program.AddOp({"Tanh", {"h"}, {"h"}});
    program.AddOp(
        {"Gemm", {i > 1 ? "h" : "x", w, b}, {"h"}, {{"transB", int64_t{1}}}});
  }
  program.AddOutput("h");
  return program;
}

// With Adam, from feeding the batch to reading the loss.
void MlpStep(benchmark::State& state, const std::string& devices) {
  const int64_t batch = state.range();
  TensorMap feeds = {
      {"x", RandomTensor({DataType::kFloat32, {batch, 784}}, 1, 0, 1)}};
  const Training training = MakeTraining(Mlp(), BuiltinOps(), feeds);
  feeds[training.labels] = RandomTensor({DataType::kInt64, {batch}}, 2, 0, 10);
  Scope scope;
  ParallelExecutor executor(training.program, scope,
                            {.devices = ParsePlaces(devices)});
  executor.Run(feeds);  // Plans, and loads the kernels.
  while (state.KeepRunning()) executor.Run(feeds);
  state.SetItemsProcessed(state.iterations() * batch);
}

// Counts the value's bytes once, whatever the number of ranks.
void Bandwidth(benchmark::State& state, const std::string& places,
               Collective::Kind kind) {
  ThreadPool pool(1);
  const auto devices = OpenDevices(ParsePlaces(places), /*seed=*/0);
  const Tensor zeros =
      Tensor::Filled({DataType::kFloat32, {state.range() * 1024 / 4}}, 0);
  std::vector<Buffer> buffers;
  std::vector<void*> outputs;
  for (const std::shared_ptr<Device>& device : devices) {
    outputs.push_back(buffers.emplace_back(Upload(*device, zeros)).data());
  }
  std::vector<const void*> inputs(outputs.begin(), outputs.end());
  if (kind == Collective::Kind::kBroadcast) inputs.resize(1);
  const Collective collective = {.kind = kind,
                                 .count = zeros.size(),
                                 .inputs = inputs,
                                 .outputs = outputs};

  const auto communicator = OpenCommunicator(devices, pool);
  const auto run = [&](int times) {
    for (int i = 0; i < times; ++i) communicator->Run({&collective, 1});
    Finish(*communicator->stream());
  };
  run(1);  // Connects the ranks.
  constexpr int kInFlight = 10;
  while (state.KeepRunningBatch(kInFlight)) run(kInFlight);
  state.SetBytesProcessed(state.iterations() * zeros.bytes());
  state.SetLabel(communicator->name());
}

// Iterations are fixed, since each trial run would open the devices again.
void Register(const std::string& devices) {
  const auto configure = [](auto* entry, int iterations) {
    entry->Iterations(iterations)->UseRealTime()->Unit(benchmark::kMicrosecond);
  };
  configure(benchmark::RegisterBenchmark("mlp/" + devices, MlpStep, devices)
                ->ArgName("batch")
                ->Arg(128)
                ->Arg(2048),
            500);
  if (ParsePlaces(devices).size() == 1) return;
  for (const auto& [name, kind] :
       {std::pair("all_reduce/", Collective::Kind::kAllReduce),
        std::pair("broadcast/", Collective::Kind::kBroadcast)}) {
    configure(
        benchmark::RegisterBenchmark(name + devices, Bandwidth, devices, kind)
            ->ArgName("KiB")
            ->Arg(4)
            ->Arg(65536),
        100);
  }
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    const size_t gpus = weft::cuda::DescribeGpus().size();
    weft::Register("cuda:0");
    weft::Register("cuda:0,0");
    if (gpus > 1) weft::Register(weft::StrCat("cuda:0-", gpus - 1));
    benchmark::RunSpecifiedBenchmarks();
  } catch (const weft::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  return 0;
}
