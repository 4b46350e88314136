// What the flags ask to run: a model, on which devices, with which data, and
// whether to train it.

#ifndef WEFT_TOOLS_CLI_JOB_H_
#define WEFT_TOOLS_CLI_JOB_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/framework/core/program.h"
#include "weft/framework/core/reports.h"
#include "weft/framework/parallel_executor.h"
#include "weft/framework/training/training.h"
#include "weft/tools/cli/dataset.h"
#include "weft/tools/cli/feeds.h"

namespace weft::cli {

struct Job {
  const Program& program() const {
    return training ? training->program : model;
  }
  TensorMap FirstBatch() const { return data.Slice(0, batch); }

  // The rows in a full batch of other data, such as that held out.
  int64_t BatchOf(const Dataset& other) const {
    return std::min(batch_limit, other.rows());
  }

  Program model;
  ExecutorOptions executor;  // With the devices and threads spelled out.
  BatchAxes axes;
  Dataset data;
  int64_t batch = 0;        // No more than the data's rows.
  int64_t batch_limit = 0;  // --batch, or its default.
  std::vector<std::string> fetches;

  std::optional<Training> training;
  OptimizerOptions optimizer;
};

enum class Purpose {
  kRun,
  kTrain,
  // Trains if --labels or --loss is given. Data that is not given is random.
  kStudy,
};

Job LoadJob(const std::string& model_path, Purpose purpose);

// The data of --eval_feed and --eval_labels, checked against a training job.
Dataset LoadHeldOut(const Job& job);

// The types that `variables` of `program` end with.
std::vector<TensorType> InferTypes(const Program& program, const Job& job,
                                   const TensorMap& feeds,
                                   const std::vector<std::string>& variables);

// Plans the job's first step, and warns if it leaves devices without work.
PlanReport PlanJob(const Job& job, const std::string& after_pass = {});

// "cpu:0-1 with 2 threads".
std::string DescribeDevices(const Job& job);

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_JOB_H_
