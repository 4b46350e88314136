#include "weft/tools/cli/job.h"

#include <algorithm>
#include <utility>

#include "weft/framework/core/dataflow.h"
#include "weft/framework/io/model.h"
#include "weft/platform/error.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/flags.h"
#include "weft/tools/cli/labels.h"
#include "weft/tools/cli/options.h"
#include "weft/tools/cli/random_feeds.h"

namespace weft::cli {
namespace {

constexpr int64_t kDefaultBatch = 32;

bool AsksForTraining(Purpose purpose) {
  if (purpose == Purpose::kTrain || Given("labels") || Given("loss")) {
    return true;
  }
  for (const Flag& flag : TrainingFlags()) {
    if (!Given(flag.name)) continue;
    Fail(ErrorCode::kInvalidArgument, "--", flag.name,
         " is for a training step; add --labels FILE or --loss cross_entropy");
  }
  return false;
}

int64_t StepRows(const BatchAxes& axes) {
  return Given("batch") ? FLAGS_batch : axes.dim().size.value_or(kDefaultBatch);
}

void MakeRandomData(Job& job) {
  if (Given("scale")) Fail(ErrorCode::kInvalidArgument, "--scale needs --feed");
  const std::map<std::string, int64_t> sizes = DimsFromFlags(job.model);
  const Dim& dim = job.axes.dim();
  job.batch_limit = StepRows(job.axes);
  if (sizes.contains(dim.name)) {
    if (Given("batch") && FLAGS_batch != sizes.at(dim.name)) {
      Fail(ErrorCode::kInvalidArgument, "--batch and --dim give axis ",
           Quoted(dim.name), " different sizes");
    }
    job.batch_limit = sizes.at(dim.name);
  }
  job.data = RandomFeeds(job.model, job.executor.ops, job.axes,
                         dim.size.value_or(job.batch_limit), sizes, FLAGS_seed);
}

void ReadData(Job& job, bool trains) {
  if (Given("dim")) {
    Fail(ErrorCode::kInvalidArgument,
         "--dim sizes random feeds, and cannot go with --feed");
  }
  // Only a chosen fetch or loss might do without any of the inputs.
  if (!Given("feed") && !job.model.inputs().empty() && !Given("fetch") &&
      !job.model.Has(FLAGS_loss)) {
    Fail(ErrorCode::kInvalidArgument, "--feed is missing; ",
         ListInputs(job.model));
  }
  job.data = ReadFeeds("feed", FLAGS_feed, job.model, job.axes);
  job.batch_limit =
      trains || Given("batch") ? StepRows(job.axes) : job.data.rows();
}

void CheckRows(std::string_view flag, const Dataset& data, const Job& job,
               bool trains) {
  if (trains && data.rows() == 0) {
    Fail(ErrorCode::kInvalidArgument, "--", flag,
         " has no rows, so there is no loss to take");
  }
  CheckBatchSize(flag, data, job.batch_limit, job.axes);
  CheckDivisible(flag, data, job.batch_limit, job.model, job.axes);
}

// Finds what is wrong with the first or the last batch before any step runs.
void CheckBatches(const Job& job, const Program& program, const Dataset& data) {
  const std::vector<std::string>& results =
      job.fetches.empty() ? program.outputs() : job.fetches;
  const int64_t batch = job.BatchOf(data);
  InferTypes(program, job, data.Slice(0, batch), results);
  const int64_t left = batch == 0 ? 0 : data.rows() % batch;
  if (left == 0) return;
  try {
    InferTypes(program, job, data.Slice(0, left), results);
  } catch (...) {
    RethrowWithContext(StrCat("the last batch, of ", Count(left, "row")));
  }
}

// The targets of a loss that the model computes are a feed like any other.
void PrepareOwnLoss(Job& job, const std::string& loss) {
  if (!job.model.Has(loss)) {
    RefuseValue("loss", "cross_entropy or a variable of the model", loss);
  }
  if (Given("labels")) AddOwnTargets(job.data, "labels", FLAGS_labels, job);
}

void AddTraining(Job& job, const TrainingOptions& options, bool random_feeds) {
  job.optimizer = options.optimizer;
  job.training =
      MakeTraining(job.model, job.executor.ops, job.FirstBatch(), options);
  if (!options.loss.empty()) return;
  if (Given("labels")) {
    AddLabels(job.data, "labels", FLAGS_labels, job,
              /*allow_extra_rows=*/random_feeds);
  } else {
    AddRandomLabels(job.data, job, FLAGS_seed);
  }
}

}  // namespace

Job LoadJob(const std::string& model_path, Purpose purpose) {
  CheckRange("batch", FLAGS_batch, 1);
  ExecutorOptions executor = ExecutorOptionsFromFlags();
  std::optional<TrainingOptions> training;
  if (AsksForTraining(purpose)) training = TrainingOptionsFromFlags();

  Program model = LoadProgram(model_path, executor.ops);
  const std::map<std::string, int> split = SplitFromFlags(model);
  if (!split.empty()) executor.split = split;
  BatchAxes axes(model, split);
  Job job{.model = std::move(model),
          .executor = std::move(executor),
          .axes = std::move(axes),
          .fetches = SplitList(FLAGS_fetch)};

  const bool random = purpose == Purpose::kStudy && !Given("feed");
  if (random) {
    MakeRandomData(job);
  } else {
    ReadData(job, training.has_value());
  }
  if (training && !training->loss.empty()) PrepareOwnLoss(job, training->loss);
  CheckRows("feed", job.data, job, training.has_value());
  job.batch = job.BatchOf(job.data);

  if (purpose == Purpose::kTrain && training && training->loss.empty() &&
      !Given("labels")) {
    Fail(ErrorCode::kInvalidArgument,
         "train needs --labels FILE, or --loss NAME for a loss that the model "
         "computes");
  }
  if (training) AddTraining(job, *training, random);
  CheckBatches(job, job.program(), job.data);
  return job;
}

Dataset LoadHeldOut(const Job& job) {
  const Training& training = job.training.value();
  Dataset data = ReadFeeds("eval_feed", FLAGS_eval_feed, job.model, job.axes);
  if (!training.cross_entropy && Given("eval_labels")) {
    AddOwnTargets(data, "eval_labels", FLAGS_eval_labels, job);
  }
  CheckRows("eval_feed", data, job, /*trains=*/true);
  if (training.cross_entropy && !Given("eval_labels")) {
    Fail(ErrorCode::kInvalidArgument, "--eval_feed needs --eval_labels");
  }
  if (training.cross_entropy) {
    AddLabels(data, "eval_labels", FLAGS_eval_labels, job,
              /*allow_extra_rows=*/false);
  }
  try {
    CheckBatches(job, training.evaluation, data);
  } catch (...) {
    RethrowWithContext("--eval_feed");
  }
  return data;
}

std::vector<TensorType> InferTypes(const Program& program, const Job& job,
                                   const TensorMap& feeds,
                                   const std::vector<std::string>& variables) {
  const Dataflow dataflow(program, job.executor.ops, feeds, variables);
  std::vector<TensorType> types;
  types.reserve(variables.size());
  for (const std::string& variable : variables) {
    types.push_back(dataflow.info(dataflow.Final(variable)).type);
  }
  return types;
}

PlanReport PlanJob(const Job& job, const std::string& after_pass) {
  PlanReport report = ExplainPlan(job.program(), job.executor, job.FirstBatch(),
                                  job.fetches, after_pass);
  if (report.devices.size() > 1 && report.split_feeds.empty()) {
    Warn(StrCat("no feed is split over the ", report.devices.size(),
                " devices, so they do not share a batch; see --split and "
                "--batch"));
  }
  return report;
}

std::string DescribeDevices(const Job& job) {
  return StrCat(PlaceRanges(job.executor.devices), " with ",
                Count(job.executor.threads, "thread"));
}

}  // namespace weft::cli
