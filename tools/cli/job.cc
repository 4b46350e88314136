#include "weft/tools/cli/job.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "weft/framework/core/dataflow.h"
#include "weft/framework/core/random_state.h"
#include "weft/framework/io/model.h"
#include "weft/framework/training/modes.h"
#include "weft/platform/error.h"
#include "weft/tools/cli/batch_size.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/flags.h"
#include "weft/tools/cli/host_share.h"
#include "weft/tools/cli/labels.h"
#include "weft/tools/cli/model_file.h"
#include "weft/tools/cli/names.h"
#include "weft/tools/cli/options.h"
#include "weft/tools/cli/processes.h"
#include "weft/tools/cli/random_feeds.h"
#include "weft/tools/cli/shared_data.h"

namespace weft::cli {
namespace {

constexpr int64_t kDefaultBatch = 32;

bool AsksForTraining(Purpose purpose) {
  if (purpose == Purpose::kTrain || Given("labels") || Given("loss")) {
    if (FLAGS_inference) {
      Fail(ErrorCode::kInvalidArgument,
           "--inference cannot go with --labels or --loss, which ask for a "
           "training step");
    }
    return true;
  }
  for (const Flag& flag : TrainingFlags()) {
    if (!Given(flag.name)) continue;
    Fail(ErrorCode::kInvalidArgument, "--", flag.name,
         " is for a training step; add --labels FILE or --loss cross_entropy");
  }
  return false;
}

// A .weft file fixes a size on purpose, and an exporter only by default.
bool IsExported(const Job& job) {
  return !HasExtension(job.model_path, ".weft");
}

void SetRows(Job& job, int64_t limit, int64_t available) {
  job.step_rows = std::min(limit, available);
  job.batch_limit = FLAGS_accumulate == 1
                        ? limit
                        : (job.step_rows - 1) / FLAGS_accumulate + 1;
}

void MakeRandomFeeds(Job& job) {
  job.data = RandomFeeds(WithRandomState(job.model, job.executor.ops),
                         job.executor.ops, job.axes,
                         job.axes.dim().size.value_or(job.step_rows),
                         DimsFromFlags(job.model), FLAGS_seed);
}

void MakeRandomData(Job& job) {
  if (Given("scale")) Fail(ErrorCode::kInvalidArgument, "--scale needs --feed");
  const std::map<std::string, int64_t> sizes = DimsFromFlags(job.model);
  const Dim& dim = job.axes.dim();
  int64_t rows =
      Given("batch") ? FLAGS_batch : dim.size.value_or(kDefaultBatch);
  if (sizes.contains(dim.name)) {
    if (Given("batch") && FLAGS_batch != sizes.at(dim.name)) {
      Fail(ErrorCode::kInvalidArgument, "--batch and --dim give axis ",
           Quoted(dim.name), " different sizes");
    }
    rows = sizes.at(dim.name);
  }
  SetRows(job, rows, job.axes.leader().empty() ? 1 : rows);
  MakeRandomFeeds(job);
}

int64_t DefaultTrainingRows(const Job& job) {
  const std::optional<int64_t> fixed = job.axes.dim().size;
  return fixed && (!IsExported(job) || fixed == job.data.rows())
             ? *fixed
             : kDefaultBatch;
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
  const int64_t by_default =
      trains ? DefaultTrainingRows(job) : job.data.rows();
  SetRows(job, Given("batch") ? FLAGS_batch : by_default, job.data.rows());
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

// Finds what is wrong with any size of batch before a step runs.
void CheckBatches(const Job& job, const Program& program, const Dataset& data,
                  int64_t step_rows) {
  const std::vector<std::string>& results =
      job.fetches.empty() ? program.outputs() : job.fetches;
  const int64_t batch = job.BatchOf(data);
  for (const int64_t rows : BatchSizes(data.rows(), step_rows, batch)) {
    try {
      InferTypes(program, job, data.Slice(0, rows), results);
    } catch (const Error& error) {
      Fail(error.code(),
           rows == batch
               ? ""
               : StrCat("the last batch, of ", Count(rows, "row"), ": "),
           error.what(), AdviceOnFailedBatch(job, error, rows));
    }
  }
}

// The targets of a loss that the model computes are a feed like any other.
void PrepareOwnLoss(Job& job, const std::string& loss) {
  if (!job.model.Has(loss)) {
    RefuseValue("loss", "cross_entropy, mse, bce or a variable of the model",
                loss);
  }
  if (Given("labels")) AddOwnTargets(job.data, "labels", FLAGS_labels, job);
}

// The variables of the model that the job's steps compute.
std::vector<std::string> ResultsOf(
    const Job& job, const std::optional<TrainingOptions>& training) {
  const std::vector<std::string>& outputs = job.model.outputs();
  if (!training) return job.fetches.empty() ? outputs : job.fetches;
  if (!FindLoss(training->loss)) return {training->loss};
  return {outputs.begin(), outputs.begin() + (outputs.empty() ? 0 : 1)};
}

int64_t StepsToTrain(const Job& job) {
  const int64_t in_epochs = job.StepsPerEpoch() * FLAGS_epochs;
  if (!Given("steps")) return in_epochs;
  return Given("epochs") ? std::min(in_epochs, FLAGS_steps) : FLAGS_steps;
}

void AddTraining(Job& job, TrainingOptions options, Purpose purpose) {
  const bool has_criterion = FindLoss(options.loss).has_value();
  Schedule& schedule = options.optimizer.schedule;
  if (purpose == Purpose::kStudy) {
    schedule.total_steps = std::numeric_limits<int64_t>::max();
  } else if (has_criterion && !Given("labels")) {
    Fail(ErrorCode::kInvalidArgument,
         "train needs --labels FILE, or --loss NAME for a loss that the model "
         "computes");
  } else {
    schedule.total_steps = job.steps = StepsToTrain(job);
  }
  job.optimizer = options.optimizer;
  const TensorMap example = job.FirstBatch();
  try {
    job.training = MakeTraining(job.model, job.executor.ops, example, options);
  } catch (const Error& error) {
    // The input that is missing may be the targets of the model's own loss.
    if (has_criterion &&
        std::string_view(error.what()).ends_with("was not fed")) {
      Fail(error.code(), error.what(),
           "; add it to --feed or, if the model computes its own loss, add "
           "--loss ",
           Quoted(job.model.outputs().at(0)));
    }
    Fail(error.code(), error.what(),
         AdviceOnFailedBatch(job, error, job.batch));
  }
  if (!has_criterion) return;
  if (Given("labels")) {
    AddLabels(
        job.data, "labels", FLAGS_labels, job,
        /*allow_extra_rows=*/!Given("feed") && purpose == Purpose::kStudy);
  } else {
    AddRandomLabels(job.data, job, FLAGS_seed);
  }
}

// Training seeds the model itself, once it has seen the ops as declared.
Job OpenModel(const std::string& model_path, ExecutorOptions executor,
              bool trains) {
  std::optional<OnnxModel> onnx = ReadOnnxToKeep(model_path, executor.ops);
  Program model =
      onnx ? onnx->program() : LoadProgram(model_path, executor.ops);
  if (FLAGS_inference) model = InInferenceMode(model);
  if (!trains) model = WithRandomState(model, executor.ops, FLAGS_seed);
  const std::map<std::string, int> split = SplitFromFlags(model);
  if (!split.empty()) executor.split = split;
  BatchAxes axes(model, split);
  std::vector<std::string> fetches = SplitNames("fetch", FLAGS_fetch, model);
  return {.model_path = model_path,
          .onnx = std::move(onnx),
          .model = std::move(model),
          .executor = std::move(executor),
          .axes = std::move(axes),
          .fetches = std::move(fetches)};
}

void WarnOfTrainingMode(const Program& model) {
  const std::vector<Op> ops = OpsInTrainingMode(model);
  if (ops.empty()) return;
  Warn(StrCat(
      ops[0],
      ops.size() == 1 ? " is" : StrCat(" and ", ops.size() - 1, " more are"),
      " in training mode; --inference switches that off"));
}

}  // namespace

TensorMap Job::BatchAt(int64_t begin, int64_t count, RowRange local) const {
  if (!in_pieces && begin + count <= data.rows()) {
    return data.Slice(begin, count, local);
  }
  // Random feeds for a fixed size have only that many rows, to be used again.
  std::vector<int64_t> rows(in_pieces ? batch : count);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    rows[i] = (begin + i) % data.rows();
  }
  TensorMap feeds;
  data.Gather(rows, feeds, local);
  return feeds;
}

std::vector<TensorMap> Job::FirstStep() const {
  std::vector<TensorMap> batches = {FirstBatch()};
  for (int64_t begin = batch; begin < step_rows; begin += batch) {
    batches.push_back(BatchAt(begin, std::min(batch, step_rows - begin)));
  }
  return batches;
}

std::vector<int64_t> BatchSizes(int64_t rows, int64_t step_rows,
                                int64_t batch) {
  std::vector<int64_t> sizes = {std::min(batch, step_rows)};
  if (sizes[0] == 0) return sizes;
  for (const int64_t in_step : {step_rows, rows % step_rows}) {
    const int64_t left = in_step % sizes[0];
    if (left != 0 && left != sizes.back()) sizes.push_back(left);
  }
  return sizes;
}

Job LoadJob(const std::string& model_path, Purpose purpose) {
  CheckRange("batch", FLAGS_batch, 1);
  const int cores = ShareOfCores();
  ExecutorOptions executor = ExecutorOptionsFromFlags(cores);
  std::optional<TrainingOptions> training;
  if (AsksForTraining(purpose)) training = TrainingOptionsFromFlags();
  const bool trains = training.has_value();
  Job job = OpenModel(model_path, std::move(executor), trains);
  job.cores = cores;

  const bool random = purpose == Purpose::kStudy && !Given("feed");
  if (random) {
    MakeRandomData(job);
  } else {
    ReadData(job, trains);
  }
  if (trains && !FindLoss(training->loss)) PrepareOwnLoss(job, training->loss);
  if (IsExported(job)) {
    const bool freed =
        FitBatchSize(job, random ? job.step_rows : job.data.rows(),
                     ResultsOf(job, training), trains);
    if (freed && random) MakeRandomFeeds(job);
  }
  if (!job.in_pieces) CheckRows("feed", job.data, job, trains);
  job.batch = job.in_pieces ? job.batch_limit : job.BatchOf(job.data);

  if (trains) AddTraining(job, *training, purpose);
  if (!job.in_pieces) {
    CheckBatches(job, job.program(), job.data, job.step_rows);
  }
  if (purpose == Purpose::kTrain) CheckBatchNorms(job);
  ShareOut(job.data, "feed", job.program(), job);
  if (purpose != Purpose::kTrain && !job.batch_note.empty()) {
    PrintToStderr(StrCat("weft: ", job.batch_note, '\n'));
  }
  if (!trains) WarnOfTrainingMode(job.model);
  return job;
}

Dataset LoadHeldOut(const Job& job) {
  const Training& training = job.training.value();
  Dataset data = ReadFeeds("eval_feed", FLAGS_eval_feed, job.model, job.axes);
  if (!training.criterion && Given("eval_labels")) {
    AddOwnTargets(data, "eval_labels", FLAGS_eval_labels, job);
  }
  CheckRows("eval_feed", data, job, /*trains=*/true);
  if (training.criterion && !Given("eval_labels")) {
    Fail(ErrorCode::kInvalidArgument, "--eval_feed needs --eval_labels");
  }
  if (training.criterion) {
    AddLabels(data, "eval_labels", FLAGS_eval_labels, job,
              /*allow_extra_rows=*/false);
  }
  try {
    CheckBatches(job, training.evaluation, data, job.BatchOf(data));
  } catch (...) {
    RethrowWithContext("--eval_feed");
  }
  ShareOut(data, "eval_feed", training.evaluation, job);
  // Every process gets all the scores, and holds them against the labels.
  if (training.criterion) data.SetSplit(training.criterion->labels, false);
  return data;
}

std::vector<TensorType> InferTypes(const Program& program, const Job& job,
                                   const TensorMap& feeds,
                                   const std::vector<std::string>& variables) {
  const Program keyed = WithRandomState(program, job.executor.ops);
  const Dataflow dataflow(keyed, job.executor.ops, feeds, variables);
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
  std::vector<std::string> all = Meet(
      "listing the devices", StrCat(PlaceRanges(job.executor.devices), " with ",
                                    Count(job.executor.threads, "thread")));
  if (all.size() == 1) return all[0];
  const std::set<std::string> distinct(all.begin(), all.end());
  return StrCat(all.size(), " processes, each on ", Join(distinct, " or "));
}

}  // namespace weft::cli
