// A long life as a host gives it: training, queued steps, evaluation on the
// same Scope, changing batch sizes, errors and cancellations.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <stop_token>

#include "weft/tests/integration/known_faults.h"

namespace weft::known_faults {
namespace {

constexpr int kSteps = 100'000;
constexpr int kWarmUp = 5'000;

int64_t CountEntries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

struct Usage {
  int64_t threads = CountEntries("/proc/self/task");
  int64_t descriptors = CountEntries("/proc/self/fd");
  int64_t heap = LiveHeapBytes();
  int64_t resident = ResidentBytes();
};

TEST(Soak, AHundredThousandStepsLeaveNothingBehind) {
  const Training training = Perceptron({8, 16, 2});
  Scope scope;
  ParallelExecutor trainer(training.program, scope,
                           OptionsFor(Backend::kCpu, 4));
  ParallelExecutor evaluator(training.evaluation, scope,
                             OptionsFor(Backend::kSim, 2));
  const std::vector<TensorMap> batches = {
      Batch(training, 16), Batch(training, 7), Batch(training, 1)};
  TensorMap mislabelled = batches[0];
  mislabelled[training.labels] = Tensor::Filled({DataType::kInt64, {16}}, 2);
  const std::stop_source stopped;
  stopped.request_stop();

  std::optional<Usage> warm;
  std::optional<Usage> halfway;
  for (int step = 0; step < kSteps; ++step) {
    if (step == kWarmUp) warm.emplace();
    if (step == kSteps / 2) halfway.emplace();
    const TensorMap& batch = batches[step % batches.size()];
    if (step % 10 == 0) {
      trainer.RunAsync(batch).get();
    } else {
      trainer.Run(batch);
    }
    if (step % 100 != 0) continue;
    evaluator.Run(batch);
    EXPECT_THROW(evaluator.Run(mislabelled), Error);
    EXPECT_THROW(trainer.Run(batch, {}, {.cancel = stopped.get_token()}),
                 Error);
    scope.Set("w0", scope.Get("w0"));
  }
  const Usage end;
  std::cout << "heap " << end.heap - warm->heap << " and resident "
            << end.resident - warm->resident << " bytes more; heap "
            << end.heap - halfway->heap << " since halfway\n";

  EXPECT_EQ(scope.Get(training.step).ToVector<int>()[0], kSteps);
  EXPECT_EQ(end.threads, warm->threads);
  EXPECT_EQ(end.descriptors, warm->descriptors);
  // One of malloc's smallest blocks, lost in every hundredth step, is 16 KB.
  EXPECT_LT(end.heap - halfway->heap, 8 << 10);
  EXPECT_LT(end.resident - warm->resident, 1 << 20);
}

}  // namespace
}  // namespace weft::known_faults
