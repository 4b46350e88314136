// An embedder's own allocator, kernel and communicator on a GPU, with nothing
// of weft's but its public headers.

#include <cuda_runtime_api.h>

#include "weft/platform/conformance/conformance.h"
#include "weft/platform/gpu_stream.h"
#include "weft/tests/embedding/plain_communicator.h"
#include "weft/tests/integration/known_faults.h"

namespace weft::known_faults {
namespace {

// Enough for a step to be captured, and then replayed on other data.
constexpr int kSteps = 5;

class OwnGpuAllocator final : public Allocator {
 public:
  void* Allocate(size_t bytes) override {
    void* memory = nullptr;
    if (cudaMalloc(&memory, bytes) != cudaSuccess) {
      static_cast<void>(cudaGetLastError());
      return nullptr;
    }
    ++live;
    return memory;
  }
  void Free(void* memory) noexcept override {
    --live;
    EXPECT_EQ(cudaFree(memory), cudaSuccess);
  }

  std::atomic<int> live = 0;
};

TEST(GpuEmbedding, TrainsInItsOwnMemoryThroughItsOwnCommunicator) {
  auto allocator = std::make_shared<OwnGpuAllocator>();
  const auto plain = std::make_shared<PlainCommunicator>(NewGpuStream(0), true);
  const ExecutorOptions options = {
      .devices = ParsePlaces("cuda:0,0"),
      .communicator = plain,
      .allocator = [&](Place) { return allocator; }};
  CheckAllocator(options.allocator, options.devices[0]);
  CheckCommunicator(*plain, options.devices);
  const int calls = plain->calls();
  {
    const Training training = Perceptron({8, 16, 3});
    Scope scope;
    ParallelExecutor executor(training.program, scope, options);
    for (int step = 0; step < kSteps; ++step) {
      ExpectReferenceStep(executor, training.program, scope,
                          Batch(training, 21, step));
    }
    EXPECT_GT(allocator->live, 0);
  }
  EXPECT_EQ(allocator->live, 0);
  EXPECT_GT(plain->calls(), calls);
}

TEST(GpuEmbedding, ItsOwnKernelQueuesOnTheNativeStream) {
  ExecutorOptions options = {.devices = ParsePlaces("cuda:0,0")};
  options.ops.Add(
      {.type = "OwnCopy",
       .shape = [](const Signature& op) { return op.inputs; },
       .labels = ElementwiseLabels,
       .cuda = [](PrepareContext& prepare) -> Kernel {
         return [bytes = prepare.inputs[0].bytes()](const KernelContext& run) {
           EXPECT_EQ(
               cudaMemcpyAsync(
                   run.outputs[0], run.inputs[0], bytes, cudaMemcpyDefault,
                   static_cast<cudaStream_t>(run.stream->native_handle())),
               cudaSuccess);
         };
       }});
  Scope scope;
  ParallelExecutor executor(ParseProgram(R"(weft 1
      input x: float32[n]
      y = Neg(x)
      z = OwnCopy(y)
      output z)"),
                            scope, options);
  for (const float step : {1, 2, 3, 4, 5}) {
    EXPECT_EQ(executor.RunAsync({{"x", Floats({step, 2, 3})}}).get()[0],
              Floats({-step, -2, -3}));
  }
}

}  // namespace
}  // namespace weft::known_faults
