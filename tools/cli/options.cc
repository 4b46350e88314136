#include "weft/tools/cli/options.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <system_error>

#include "weft/framework/io/atomic_file.h"
#include "weft/platform/error.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/flags.h"
#include "weft/tools/cli/host_share.h"
#include "weft/tools/cli/names.h"
#include "weft/tools/cli/processes.h"

namespace weft::cli {
namespace {

// Well above any machine's cores, and well below its limit on threads.
constexpr int kMaxThreads = 1024;

Optimizer OptimizerFromFlags() {
  for (const Optimizer kind : {Optimizer::kSgd, Optimizer::kMomentum,
                               Optimizer::kAdam, Optimizer::kAdamW}) {
    if (ToString(kind) != FLAGS_optimizer) continue;
    if (!Given("momentum") || kind == Optimizer::kMomentum) return kind;
    // As in PyTorch, where the two are one optimizer.
    if (kind == Optimizer::kSgd) return Optimizer::kMomentum;
    Fail(ErrorCode::kInvalidArgument, "--momentum does not apply to ", kind,
         "; use --optimizer momentum");
  }
  RefuseValue("optimizer", "sgd, momentum, adam or adamw", FLAGS_optimizer);
}

Schedule::Kind ScheduleKindFromFlags() {
  using enum Schedule::Kind;
  for (const Schedule::Kind kind : {kConstant, kCosine, kStep}) {
    if (ToString(kind) == FLAGS_schedule) return kind;
  }
  RefuseValue("schedule", "constant, cosine or step", FLAGS_schedule);
}

Schedule ScheduleFromFlags() {
  CheckRange("warmup_steps", FLAGS_warmup_steps, 0);
  CheckRange("decay_every", FLAGS_decay_every, 1);
  CheckPositive("decay_factor", FLAGS_decay_factor);
  const Schedule schedule{.kind = ScheduleKindFromFlags(),
                          .warmup_steps = FLAGS_warmup_steps,
                          .decay_every = FLAGS_decay_every,
                          .decay_factor = FLAGS_decay_factor};
  const bool decays = schedule.kind == Schedule::Kind::kStep;
  for (const std::string_view flag : {"decay_every", "decay_factor"}) {
    if (decays || !Given(flag)) continue;
    Fail(ErrorCode::kInvalidArgument, "--", flag,
         " applies only to --schedule step");
  }
  if (decays && !Given("decay_every")) {
    Fail(ErrorCode::kInvalidArgument, "--schedule step needs --decay_every N");
  }
  return schedule;
}

Compression CompressionFromFlags() try {
  const Compression compression = ParseCompression(FLAGS_compress);
  if (compression.kind != Compression::Kind::kNone && !Processes()) {
    Warn("--compress does nothing in a job of one process");
  } else if (compression.kind != Compression::Kind::kNone &&
             FLAGS_reduce == "reduce") {
    Warn(
        "under --reduce reduce, parameters are still broadcast whole, so "
        "--compress saves less than half of the bytes");
  }
  return compression;
} catch (...) {
  RethrowWithContext("--compress");
}

// Every path that the data flags may mean, with and without NAME= and #KEY.
std::vector<std::string> DataPaths() {
  std::vector<std::string> paths;
  for (const std::string& item :
       SplitList(StrCat(FLAGS_feed, ',', FLAGS_eval_feed, ',', FLAGS_labels,
                        ',', FLAGS_eval_labels))) {
    for (const std::string& spec : {item, item.substr(item.find('=') + 1)}) {
      paths.push_back(spec);
      paths.push_back(spec.substr(0, spec.rfind('#')));
    }
  }
  return paths;
}

// Neither need exist.
bool IsSameFile(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return !b.empty() && !resolved(a).empty() && resolved(a) == resolved(b);
}

}  // namespace

ExecutorOptions ExecutorOptionsFromFlags(int cores) {
  CheckRange("threads", FLAGS_threads, 1, kMaxThreads);
  CheckPositive("timeout", FLAGS_timeout);
  ExecutorOptions options{
      .processes = Processes(),
      .compression = CompressionFromFlags(),
      .threads = Given("threads") ? FLAGS_threads : cores,
      .tf32 = FLAGS_tf32,
      .seed = FLAGS_seed,
      .timeout = std::chrono::duration<double>(FLAGS_timeout)};
  CheckRange("bucket_bytes", FLAGS_bucket_bytes, 0);
  if (Given("bucket_bytes")) options.bucket_bytes = FLAGS_bucket_bytes;
  if (FLAGS_reduce == "reduce") {
    options.reduce = ReduceStrategy::kReduce;
  } else if (FLAGS_reduce != "all_reduce") {
    RefuseValue("reduce", "all_reduce or reduce", FLAGS_reduce);
  }
  try {
    options.devices =
        Given("devices") ? ParsePlaces(FLAGS_devices) : ShareOfDevices();
  } catch (...) {
    RethrowWithContext("--devices");
  }
  return options;
}

TrainingOptions TrainingOptionsFromFlags() {
  CheckNotNegative("lr", FLAGS_lr);
  CheckNotNegative("momentum", FLAGS_momentum);
  CheckNotNegative("weight_decay", FLAGS_weight_decay);
  CheckPositive("clip_norm", FLAGS_clip_norm);
  CheckRange("accumulate", FLAGS_accumulate, 1);
  TrainingOptions options{.loss = FLAGS_loss,
                          .class_axis = FLAGS_class_axis,
                          .optimizer = {.kind = OptimizerFromFlags(),
                                        .schedule = ScheduleFromFlags()},
                          .freeze = FLAGS_freeze,
                          .train = FLAGS_train,
                          .accumulate = FLAGS_accumulate > 1,
                          .seed = FLAGS_seed};
  const std::optional<Loss> loss = FindLoss(options.loss);
  if (Given("class_axis") && loss != Loss::kCrossEntropy) {
    Fail(ErrorCode::kInvalidArgument,
         "--class_axis applies only to --loss cross_entropy");
  }
  if (!loss && options.accumulate && Given("split")) {
    Fail(ErrorCode::kInvalidArgument,
         "--accumulate weighs the model's own loss by the first input's "
         "leading axis, so it cannot go with --split");
  }
  OptimizerOptions& optimizer = options.optimizer;
  if (Given("lr")) optimizer.learning_rate = FLAGS_lr;
  if (Given("momentum")) optimizer.momentum = FLAGS_momentum;
  if (Given("weight_decay")) optimizer.weight_decay = FLAGS_weight_decay;
  if (Given("clip_norm")) optimizer.clip_norm = FLAGS_clip_norm;
  return options;
}

std::map<std::string, int> SplitFromFlags(const Program& model) {
  std::map<std::string, int> axes;
  for (const std::string& item : SplitNames("split", FLAGS_split, model)) {
    // TensorFlow gives inputs such names as "input:0".
    const size_t colon = model.Has(item) ? std::string::npos : item.rfind(':');
    axes[item.substr(0, colon)] =
        colon == std::string::npos
            ? 0
            : static_cast<int>(ParseCount("split", item.substr(colon + 1)));
  }
  return axes;
}

std::map<std::string, int64_t> DimsFromFlags(const Program& model) {
  std::set<std::string> named;
  for (const Input& input : model.inputs()) {
    for (const Dim& dim : input.dims) {
      if (!dim.name.empty()) named.insert(Quoted(dim.name));
    }
  }
  std::map<std::string, int64_t> sizes;
  for (const std::string& item : SplitNames("dim", FLAGS_dim, model)) {
    const size_t equals = item.rfind('=');
    if (equals == std::string::npos) RefuseValue("dim", "NAME=N", item);
    const std::string name = item.substr(0, equals);
    if (!named.contains(Quoted(name))) {
      Fail(ErrorCode::kNotFound, "--dim: there is no axis ", Quoted(name),
           "; the inputs name ", named.empty() ? "none" : Join(named));
    }
    sizes[name] = ParseCount("dim", item.substr(equals + 1));
    if (sizes[name] == 0) RefuseValue("dim", "given a size above 0", item);
  }
  return sizes;
}

void CheckOutput(std::string_view flag, const std::string& path,
                 const std::vector<std::string>& others) {
  if (!IsLeader()) return;
  const auto is_same = [&](const std::string& other) {
    return IsSameFile(path, other);
  };
  if (std::ranges::any_of(DataPaths(), is_same) ||
      std::ranges::any_of(others, is_same)) {
    Fail(ErrorCode::kInvalidArgument, "--", flag, ' ', Quoted(path),
         " would overwrite another of this command's files");
  }
  try {
    CheckWritable(path);
  } catch (...) {
    RethrowWithContext(StrCat("--", flag));
  }
}

}  // namespace weft::cli
