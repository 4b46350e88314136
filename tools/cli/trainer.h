// Takes a training job's steps, one at a time.

#ifndef WEFT_TOOLS_CLI_TRAINER_H_
#define WEFT_TOOLS_CLI_TRAINER_H_

#include <cstdint>
#include <deque>
#include <exception>
#include <optional>
#include <span>
#include <vector>

#include "weft/framework/core/scope.h"
#include "weft/framework/parallel_executor.h"
#include "weft/tools/cli/dataset.h"
#include "weft/tools/cli/job.h"

namespace weft::cli {

// Which rows a step takes depends on its number alone, so a run can start at
// any step. While one batch runs, the next is gathered. On devices with streams
// the next is uploaded, and the one after that gathered.
class Trainer {
 public:
  struct Step {
    double loss = 0;  // Before the update.
    int64_t rows = 0;
  };

  // `job` and `scope` must outlive the trainer.
  Trainer(const Job& job, Scope& scope, int64_t steps_taken);

  // Call it no more than the job's steps allow, and not again after it throws.
  Step TakeStep(const RunOptions& options = {});

  // Whether no label counted in the last step. It reads that step's rows again.
  bool IgnoredAllLabels();

  // As ParallelExecutor's.
  void BroadcastPersistents();
  uint64_t BytesSent() const;

 private:
  // Those of the step that follows so many others.
  int64_t CountRowsAfter(int64_t steps) const;
  std::span<const int64_t> RowsAfter(int64_t steps);  // Until the next call.

  // Asks for the first batch that has not been asked for, if there is one.
  void Request(Prefetcher& prefetcher);

  // The first batch that has not been taken; null after the last.
  const TensorMap* Take();

  // The batch to run now. Also sets `ahead_`.
  const TensorMap& Advance();

  const Job& job_;
  ParallelExecutor executor_;
  std::optional<ParallelExecutor> updater_;  // Under --accumulate.
  int64_t steps_;

  // Two take turns where a batch is uploaded ahead, as two are then in use.
  std::deque<Prefetcher> prefetchers_;
  int64_t batches_requested_ = 0;
  int64_t batches_taken_ = 0;

  // Where the next request starts: after so many steps, and rows of the next.
  int64_t request_steps_;
  int64_t request_offset_ = 0;

  // The batch after the one that is running, or why there is none. Its error
  // waits for its turn, so that a run ends at the same step on any device.
  const TensorMap* ahead_ = nullptr;
  std::exception_ptr ahead_error_;

  std::vector<int64_t> order_;
  int64_t ordered_epoch_ = 0;  // Epochs count from 1.
};

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_TRAINER_H_
