// `weft train`: the run around the steps, and what it reports and saves.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "weft/tools/cli/announcement.h"
#include "weft/tools/cli/checkpoint_folder.h"
#include "weft/tools/cli/command.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/evaluator.h"
#include "weft/tools/cli/job.h"
#include "weft/tools/cli/json.h"
#include "weft/tools/cli/model_file.h"
#include "weft/tools/cli/names.h"
#include "weft/tools/cli/options.h"
#include "weft/tools/cli/processes.h"
#include "weft/tools/cli/progress.h"
#include "weft/tools/cli/signals.h"
#include "weft/tools/cli/step_log.h"
#include "weft/tools/cli/stopwatch.h"
#include "weft/tools/cli/trainer.h"

namespace weft::cli {
namespace {

void CheckCheckpointFlags() {
  CheckRange("checkpoint_every", FLAGS_checkpoint_every, 1);
  for (const std::string_view flag :
       {"checkpoint_every", "resume", "overwrite"}) {
    if (Given("checkpoint") || !Given(flag)) continue;
    Fail(ErrorCode::kInvalidArgument, "--", flag, " needs --checkpoint DIR");
  }
  if (FLAGS_resume && FLAGS_overwrite) {
    Fail(ErrorCode::kInvalidArgument, "--resume cannot go with --overwrite");
  }
}

void CheckFlags() {
  CheckRange("epochs", FLAGS_epochs, 1);
  CheckRange("steps", FLAGS_steps, 1);
  CheckCheckpointFlags();
  if (Given("eval_labels") && !Given("eval_feed")) {
    Fail(ErrorCode::kInvalidArgument, "--eval_labels needs --eval_feed");
  }
  if (Given("out") && !HasExtension(FLAGS_out, ".onnx") &&
      !HasExtension(FLAGS_out, ".safetensors")) {
    RefuseValue("out", "a .onnx or .safetensors file", FLAGS_out);
  }
}

Position LeadersPosition(Position position) {
  auto* bytes = reinterpret_cast<char*>(&position);
  Meet("reading the checkpoint", {bytes, sizeof(position)})[0].copy(
      bytes, sizeof(position));
  return position;
}

// Every process takes the same course through it, but only the leader has the
// files. The executors give the others what it has restored.
class TrainingRun {
 public:
  // Whatever can be refused is refused here.
  explicit TrainingRun(const Job& job) : job_(job) {
    if (IsLeader()) OpenFiles();
    position_ = LeadersPosition(position_);
    saved_steps_ = position_.steps;

    if (Given("eval_feed")) evaluator_.emplace(job, LoadHeldOut(job), scope_);
    if (Given("log") && IsLeader()) log_.emplace(FLAGS_log, position_.steps);
    trainer_.emplace(job, scope_, position_.steps);
    PlanJob(job);
  }

  void Run() {
    Announce(job_);
    if (FLAGS_resume) Say(StrCat("  Resumes after step ", position_.steps));
    WarnOfExportFaults(job_);
    try {
      TakeSteps();
    } catch (const Interrupted&) {
      SaveCheckpoint();
      throw Interrupted{StrCat("interrupted after step ", position_.steps,
                               Given("out") ? "; --out was not written" : "",
                               AdviceOnResuming())};
    }
    // Saving comes first, so that nothing in the report can lose the work.
    SaveCheckpoint();
    if (Given("out")) {
      Save("saving the model", [&] {
        out_->Save(FiniteValues(job_.model, scope_, position_.steps));
      });
    }
    try {
      ReportEpoch();
    } catch (const Interrupted&) {
      throw Interrupted{StrCat(
          "interrupted in the last evaluation; training ended after step ",
          position_.steps, Given("out") ? "; saved " + Quoted(FLAGS_out) : "",
          AdviceOnResuming())};
    }
    if (Given("out")) Say(StrCat("Saved ", Quoted(FLAGS_out)));
    if (FLAGS_json) PrintJson(Result());
  }

 private:
  void OpenFiles() {
    if (Given("out")) out_.emplace(job_);
    // The outputs may be within this folder, so it is made first.
    if (Given("checkpoint")) checkpoints_.emplace(job_);
    if (Given("out")) CheckOutput("out", FLAGS_out);
    if (Given("log")) {
      CheckOutput("log", FLAGS_log, {job_.model_path, FLAGS_out});
    }
    if (FLAGS_resume) position_ = checkpoints_->Restore(scope_);
  }

  int64_t Epoch() const {
    return (position_.steps - 1) / job_.StepsPerEpoch() + 1;
  }
  bool IsBetweenEpochs() const {
    return position_.steps % job_.StepsPerEpoch() == 0;
  }
  double EpochLoss() const {
    const int64_t rows =
        IsBetweenEpochs()
            ? job_.data.rows()
            : position_.steps % job_.StepsPerEpoch() * job_.step_rows;
    return position_.epoch_loss_sum / static_cast<double>(rows);
  }

  // Reports every epoch but the last.
  void TakeSteps() {
    Progress progress(position_.steps, job_.steps);
    while (position_.steps < job_.steps) {
      ThrowIfInterrupted();
      TakeStep();
      progress.Update(position_.steps, position_.loss);
      if (Given("checkpoint_every") &&
          position_.steps % FLAGS_checkpoint_every == 0) {
        SaveCheckpoint();
      }
      if (IsBetweenEpochs() && position_.steps < job_.steps) {
        // Ctrl-C may also have ended whatever reads the report.
        ThrowIfInterrupted();
        progress.Clear();
        ReportEpoch();
      }
    }
  }

  void TakeStep() {
    const Stopwatch stopwatch;
    const int64_t number = position_.steps + 1;
    Trainer::Step step;
    try {
      step = trainer_->TakeStep();
    } catch (...) {
      RethrowWithContext(StrCat("step ", number));
    }
    const double ms = stopwatch.ms();
    if (log_) log_->Write(number, step.loss, ms);
    if (!std::isfinite(step.loss)) FailOnLoss(step.loss, number);

    const double before = IsBetweenEpochs() ? 0 : position_.epoch_loss_sum;
    position_ = {number, step.loss,
                 before + step.loss * static_cast<double>(step.rows)};
    timed_rows_ += step.rows;
    timed_ms_ += ms;
  }

  [[noreturn]] void FailOnLoss(double loss, int64_t number) {
    Fail(
        ErrorCode::kFailed, "the loss is ", Fixed(loss, 0), " at step ", number,
        "; ",
        trainer_->IgnoredAllLabels()
            ? "every label in its batch is ignored, so try a larger --batch"
            : "check the feeds and --scale, or try a lower --lr or --clip_norm",
        AdviceOnResuming());
  }

  std::string AdviceOnResuming() const {
    if (saved_steps_ == 0) return "";
    return StrCat("; --resume goes on from the checkpoint of step ",
                  saved_steps_);
  }

  void Save(std::string_view purpose, FunctionRef<void()> write) {
    // The last checkpoint has brought everything here, if it is of this step.
    if (saved_steps_ != position_.steps) trainer_->BroadcastPersistents();
    OnLeader(purpose, write);
  }

  void SaveCheckpoint() {
    if (!Given("checkpoint") || saved_steps_ == position_.steps) return;
    Save("saving the checkpoint", [&] {
      if (log_) log_->Sync();
      checkpoints_->Save(scope_, position_);
    });
    saved_steps_ = position_.steps;
  }

  void ReportEpoch() {
    std::string line = StrCat("epoch ", Epoch(), "  step ", position_.steps,
                              "  loss ", Fixed(EpochLoss(), 4));
    if (evaluator_) {
      const Evaluation& held_out = held_out_.emplace(evaluator_->Evaluate());
      line += StrCat("  held-out loss ", Fixed(held_out.loss, 4));
      if (held_out.accuracy) {
        line += StrCat("  accuracy ", Fixed(*held_out.accuracy * 100, 2), '%');
      }
    }
    if (timed_rows_ > 0) {
      const double rate = static_cast<double>(timed_rows_) / timed_ms_ * 1e3;
      line += StrCat("  ", Count(std::llround(rate), "row"), "/s");
    }
    timed_rows_ = 0;
    timed_ms_ = 0;
    Say(line);
  }

  Json::Members Result() const {
    return {{"steps", position_.steps},
            {"epochs", Epoch()},
            {"loss", position_.loss},
            {"epoch_loss", EpochLoss()},
            {"eval_loss", held_out_ ? Json(held_out_->loss) : Json()},
            {"eval_accuracy", held_out_ ? Json(held_out_->accuracy) : Json()},
            {"processes", ProcessCount()},
            {"bytes_sent", trainer_->BytesSent()}};
  }

  const Job& job_;
  std::optional<ModelFile> out_;
  std::optional<CheckpointFolder> checkpoints_;
  Scope scope_;
  std::optional<Evaluator> evaluator_;
  std::optional<StepLog> log_;
  std::optional<Trainer> trainer_;

  Position position_;
  int64_t saved_steps_ = 0;  // Those that the checkpoint has.
  std::optional<Evaluation> held_out_;

  // Since the last report.
  int64_t timed_rows_ = 0;
  double timed_ms_ = 0;
};

void Train(const std::string& model_path) {
  CheckFlags();
  const Job job = LoadJob(model_path, Purpose::kTrain);
  TrainingRun(job).Run();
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
                        {"checkpoint", "DIR"},
                        {"checkpoint_every", "N"},
                        {"resume"},
                        {"overwrite"},
                        {"json"}},
                       ExecutorFlags()}),
      .example =
          "weft train cnn.onnx --feed images.npy --scale 0.00392157 \\\n"
          "    --labels labels.npy --batch 128 --devices cpu:0-1 --out "
          "trained.onnx",
      .run = Train};
}

}  // namespace weft::cli
