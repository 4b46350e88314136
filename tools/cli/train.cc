// `weft train`.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "weft/framework/io/onnx.h"
#include "weft/framework/io/tensor_files.h"
#include "weft/tools/cli/command.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/evaluator.h"
#include "weft/tools/cli/job.h"
#include "weft/tools/cli/json.h"
#include "weft/tools/cli/options.h"
#include "weft/tools/cli/progress.h"
#include "weft/tools/cli/signals.h"
#include "weft/tools/cli/step_log.h"
#include "weft/tools/cli/stopwatch.h"

namespace weft::cli {
namespace {

// With --json, standard output is for the result alone.
void Say(const std::string& line) {
  (FLAGS_json ? PrintToStderr : Print)(line + '\n');
}

void CheckFlags(const std::string& model_path) {
  CheckRange("epochs", FLAGS_epochs, 1);
  CheckRange("steps", FLAGS_steps, 1);
  if (Given("eval_labels") && !Given("eval_feed")) {
    Fail(ErrorCode::kInvalidArgument, "--eval_labels needs --eval_feed");
  }
  if (Given("out")) {
    const bool as_onnx = FLAGS_out.ends_with(".onnx");
    if (!as_onnx && !FLAGS_out.ends_with(".safetensors")) {
      RefuseValue("out", "a .onnx or .safetensors file", FLAGS_out);
    }
    if (as_onnx && model_path.ends_with(".weft")) {
      RefuseValue("out", "a .safetensors file for a .weft model", FLAGS_out);
    }
    CheckOutput("out", FLAGS_out);
  }
  if (Given("log")) CheckOutput("log", FLAGS_log, {model_path, FLAGS_out});
}

int64_t TotalSteps(const Job& job) {
  const int64_t per_epoch = (job.data.rows() + job.batch - 1) / job.batch;
  const int64_t in_epochs = per_epoch * FLAGS_epochs;
  if (!Given("steps")) return in_epochs;
  return Given("epochs") ? std::min(in_epochs, FLAGS_steps) : FLAGS_steps;
}

// Which feeds have rows can be a guess, and so is worth a look.
void AnnounceFeeds(const Job& job) {
  std::vector<std::string> with_rows;
  std::vector<std::string> whole;
  for (const Input& input : job.model.inputs()) {
    if (!job.data.Has(input.name)) continue;
    (job.data.HasRowsOf(input.name) ? with_rows : whole)
        .push_back(Quoted(input.name));
  }
  if (with_rows.empty() || with_rows.size() + whole.size() == 1) return;
  Say(StrCat("  Rows come from ", Join(with_rows),
             whole.empty() ? "" : "; each step gets all of ", Join(whole),
             '.'));
}

void Announce(const Job& job, const std::string& model_path) {
  const Training& training = job.training.value();
  int64_t weights = 0;
  int64_t trained = 0;
  for (const Parameter& parameter : training.parameters) {
    if (!parameter.trained) continue;
    weights += parameter.type.size();
    ++trained;
  }
  const int64_t fixed = std::ssize(training.parameters) - trained;
  Say(StrCat("Training ", Quoted(model_path), " on ", DescribeDevices(job)));
  Say(StrCat("  ", Count(weights, "weight"), " in ", Count(trained, "tensor"),
             fixed == 0 ? "" : StrCat(" (and ", fixed, " fixed)"), ", by ",
             job.optimizer.kind, " at rate ", job.optimizer.learning_rate,
             ", to lower ",
             training.cross_entropy ? "cross-entropy" : Quoted(training.loss)));
  Say(StrCat("  ", Count(TotalSteps(job), "step"),
             job.data.batched()
                 ? StrCat(" over ", Count(job.data.rows(), "row"),
                          " in batches of ", job.batch)
                 : ""));
  AnnounceFeeds(job);
  if (training.cross_entropy && training.cross_entropy->bypassed_softmax) {
    Say("  The output comes from Softmax, so the loss uses that op's input.");
  }
}

bool IsFinite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.ToVector<double>(),
                             [](double value) { return std::isfinite(value); });
}

void Save(const Job& job, const Scope& scope, const std::string& model_path) {
  TensorMap values;
  for (const Persistent& persistent : job.model.persistents()) {
    const Tensor value = scope.Get(persistent.name);
    // No loss has been taken since the last update.
    if (!IsFinite(value) && IsFinite(persistent.initial)) {
      Fail(ErrorCode::kFailed, Quoted(persistent.name),
           " is no longer finite, so nothing was saved; try a lower --lr");
    }
    values[persistent.name] = value;
  }
  if (FLAGS_out.ends_with(".onnx")) {
    SaveOnnx(FLAGS_out, model_path, values);
  } else {
    SaveSafetensors(FLAGS_out, values);
  }
}

class Trainer {
 public:
  // Whatever can be refused is refused here.
  Trainer(const Job& job, Scope& scope)
      : job_(job),
        total_steps_(TotalSteps(job)),
        executor_(job.program(), scope, job.executor),
        order_(job.data.rows()) {
    std::iota(order_.begin(), order_.end(), 0);
    if (Given("eval_feed")) evaluator_.emplace(job, LoadHeldOut(job), scope);
    if (Given("log")) log_.emplace(FLAGS_log);
    PlanJob(job);
  }

  // Reports every epoch but the last, which is best left until after saving.
  void Train() {
    Progress progress(total_steps_);
    while (true) {
      TrainEpoch(progress);
      progress.Clear();
      if (step_ == total_steps_) return;
      ReportEpoch();
    }
  }

  void ReportEpoch() {
    std::string line = StrCat("epoch ", epoch_.number, "  step ", step_,
                              "  loss ", Fixed(epoch_.mean_loss(), 4));
    if (evaluator_) {
      const Evaluation& held_out = held_out_.emplace(evaluator_->Evaluate());
      line += StrCat("  held-out loss ", Fixed(held_out.loss, 4));
      if (held_out.accuracy) {
        line += StrCat("  accuracy ", Fixed(*held_out.accuracy * 100, 2), '%');
      }
    }
    const double rate = static_cast<double>(epoch_.rows) / epoch_.ms * 1e3;
    Say(StrCat(line, "  ", Count(std::llround(rate), "row"), "/s"));
  }

  Json::Members Result() const {
    return {{"steps", step_},
            {"epochs", epoch_.number},
            {"loss", last_loss_},
            {"epoch_loss", epoch_.mean_loss()},
            {"eval_loss", held_out_ ? Json(held_out_->loss) : Json()},
            {"eval_accuracy", held_out_ ? Json(held_out_->accuracy) : Json()}};
  }

  int64_t step() const { return step_; }

 private:
  struct Epoch {
    double mean_loss() const { return loss_sum / static_cast<double>(rows); }

    int64_t number = 0;
    int64_t rows = 0;  // So far.
    double loss_sum = 0;
    double ms = 0;
  };

  void TrainEpoch(Progress& progress) {
    epoch_ = {.number = epoch_.number + 1};
    while (epoch_.rows < job_.data.rows() && step_ < total_steps_) {
      ThrowIfInterrupted();
      TakeStep();
      progress.Update(step_, last_loss_);
    }
  }

  void TakeStep() {
    const Stopwatch stopwatch;
    // A lone batch gains nothing from a shuffle, and its rows may also index
    // other axes, as in a graph's adjacency matrix.
    if (epoch_.rows == 0 && FLAGS_shuffle && job_.batch < job_.data.rows()) {
      order_ = ShuffledRows(job_.data.rows(), FLAGS_seed, epoch_.number);
    }
    const int64_t rows = std::min(job_.batch, job_.data.rows() - epoch_.rows);
    job_.data.Gather(std::span(order_).subspan(epoch_.rows, rows), batch_);
    ++step_;
    try {
      last_loss_ = executor_.Run(batch_)[0].ToVector<double>()[0];
    } catch (...) {
      RethrowWithContext(StrCat("step ", step_));
    }
    const double ms = stopwatch.ms();

    epoch_.rows += rows;
    epoch_.loss_sum += last_loss_ * static_cast<double>(rows);
    epoch_.ms += ms;
    if (log_) log_->Write(step_, last_loss_, ms);
    if (!std::isfinite(last_loss_)) {
      Fail(ErrorCode::kFailed, "the loss is ", Fixed(last_loss_, 0),
           " at step ", step_, "; ", AdviceOnLoss());
    }
  }

  std::string AdviceOnLoss() const {
    const std::string& name = job_.training.value().labels;
    if (!name.empty()) {
      const auto labels = batch_.at(name).elements<int64_t>();
      if (std::ranges::count(labels, kIgnoredLabel) == std::ssize(labels)) {
        return "every label in its batch is ignored, so try a larger --batch";
      }
    }
    return "check the feeds and --scale, or try a lower --lr or --clip_norm";
  }

  const Job& job_;
  int64_t total_steps_;
  ParallelExecutor executor_;
  std::optional<Evaluator> evaluator_;
  std::optional<StepLog> log_;

  std::vector<int64_t> order_;
  TensorMap batch_;
  int64_t step_ = 0;
  Epoch epoch_;
  double last_loss_ = 0;
  std::optional<Evaluation> held_out_;
};

void Train(const std::string& model_path) {
  CheckFlags(model_path);
  const Job job = LoadJob(model_path, Purpose::kTrain);
  Scope scope;
  Trainer trainer(job, scope);
  Announce(job, model_path);
  try {
    trainer.Train();
  } catch (const Interrupted&) {
    throw Interrupted{StrCat("interrupted after step ", trainer.step(),
                             Given("out") ? "; --out was not written" : "")};
  }
  if (Given("out")) Save(job, scope, model_path);
  trainer.ReportEpoch();
  if (Given("out")) Say(StrCat("Saved ", Quoted(FLAGS_out)));
  if (FLAGS_json) PrintJson(trainer.Result());
}

}  // namespace

Command TrainCommand() {
  return {
      .name = "train",
      .summary = "Trains a model, adding a loss and an optimizer",
      .takes_model = true,
      .flags = Concat({FeedFlags(),
                       TrainingFlags(),
                       {{"batch", "N"},
                        {"epochs", "N"},
                        {"steps", "N"},
                        {"shuffle"},
                        {"eval_feed", "[NAME=]FILE,..."},
                        {"eval_labels", "FILE"},
                        {"log", "FILE.jsonl"},
                        {"out", "FILE.onnx|FILE.safetensors",
                         "Saves the trained model, or its parameters by name"},
                        {"json"}},
                       ExecutorFlags()}),
      .example =
          "weft train cnn.onnx --feed images.npy --scale 0.00392157 \\\n"
          "    --labels labels.npy --batch 128 --devices cpu:0-1 --out "
          "trained.onnx",
      .run = Train};
}

}  // namespace weft::cli
