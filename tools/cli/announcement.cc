#include "weft/tools/cli/announcement.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/framework/training/export_checks.h"
#include "weft/tools/cli/batch_size.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/export_notes.h"
#include "weft/tools/cli/flags.h"
#include "weft/tools/cli/names.h"

namespace weft::cli {
namespace {

using Names = std::vector<std::string>;
using Kind = ExportFault::Kind;

constexpr size_t kShownNames = 3;

// "'a', 'b', 'c' and 4 more".
std::string FirstFew(const Names& names) {
  Names shown(std::min(names.size(), kShownNames));
  std::transform(names.begin(), names.begin() + std::ssize(shown),
                 shown.begin(), Quoted);
  const size_t more = names.size() - shown.size();
  return StrCat(Join(shown), more == 0 ? "" : StrCat(" and ", more, " more"));
}

std::string DescribeRate(const OptimizerOptions& optimizer) {
  const Schedule& schedule = optimizer.schedule;
  std::string text = StrCat("rate ", optimizer.learning_rate);
  if (schedule.warmup_steps > 0) {
    text +=
        StrCat(" after ", Count(schedule.warmup_steps, "step"), " of warm-up");
  }
  if (schedule.kind != Schedule::Kind::kConstant) {
    text += StrCat(", with ", schedule.kind, " decay");
  }
  return text;
}

void AnnounceParameters(const Job& job) {
  int64_t weights = 0;
  int64_t trained = 0;
  std::vector<std::pair<std::string, Names>> fixed;  // By reason.
  for (const Parameter& parameter : job.training.value().parameters) {
    if (parameter.trained) {
      weights += parameter.type.size();
      ++trained;
      continue;
    }
    auto group = std::ranges::find(fixed, parameter.reason,
                                   &std::pair<std::string, Names>::first);
    if (group == fixed.end())
      group = fixed.insert(group, {parameter.reason, {}});
    group->second.push_back(parameter.name);
  }
  Say(StrCat("  Trains ", Count(weights, "parameter"), " in ",
             Count(trained, "tensor"), ", by ", job.optimizer.kind, " at ",
             DescribeRate(job.optimizer)));
  bool cut_short = false;
  for (const auto& [reason, names] : fixed) {
    Say(StrCat("  Leaves ", FirstFew(names), ": ", reason));
    cut_short = cut_short || names.size() > kShownNames;
  }
  if (cut_short) Say("  'weft plan' with the same --loss lists them all");
}

// A pattern for these names alone, in quotes for a shell.
std::string PatternFor(const Names& names) {
  constexpr std::string_view kSpecial = R"(\^$.|?*+()[]{})";
  std::string pattern;
  for (const std::string& name : names) {
    if (!pattern.empty()) pattern += '|';
    for (const char c : Escaped(name)) {
      if (kSpecial.find(c) != std::string_view::npos) pattern += '\\';
      pattern += c == '\'' ? '.' : c;
    }
  }
  return StrCat("'^(", pattern, ")$'");
}

// Only the user knows, so these are trained all the same.
void AnnounceDoubts(const Job& job) {
  const Names names =
      FindTrainedConstants(job.model, job.training.value().parameters);
  if (names.empty()) return;
  Say(StrCat("  Also trains what may be constant: ", FirstFew(names),
             "; if so, add --freeze ",
             names.size() <= kShownNames ? PatternFor(names) : "REGEX"));
}

void AnnouncePadding(const Job& job) {
  for (const auto& [table, row] :
       FindPaddingRows(job.model, job.training.value().parameters)) {
    Say(StrCat("  Note: row ", row, " of ", Quoted(table),
               " looks like a padding_idx, but is trained like any other"));
  }
}

std::string DescribeLoss(const Job& job) {
  const Training& training = job.training.value();
  if (!training.criterion) {
    return StrCat(Quoted(training.loss), ", which the model computes");
  }
  const Criterion& criterion = *training.criterion;
  std::string text =
      StrCat(criterion.kind, " of ", Quoted(job.model.outputs().at(0)));
  if (criterion.class_axis) {
    text += StrCat(", with classes on axis ", *criterion.class_axis);
  }
  if (criterion.bypassed) {
    text += StrCat("; that comes from ",
                   criterion.kind == Loss::kBce ? "Sigmoid" : "Softmax",
                   ", so the loss uses that op's input");
  } else if (criterion.kind == Loss::kBce) {
    text += ", taken as logits";
  }
  return text;
}

std::string DescribeSteps(const Job& job) {
  std::string text = Count(job.steps, "step");
  if (!job.data.batched()) return text;
  text += StrCat(" over ", Count(job.data.rows(), "row"), " in batches of ",
                 job.step_rows);
  if (job.batch < job.step_rows) {
    text += StrCat(", accumulated ", Count(job.batch, "row"), " at a time");
  }
  return text;
}

// Which feeds have rows can be a guess, and so is worth a look.
void AnnounceFeeds(const Job& job) {
  Names with_rows;
  Names whole;
  for (const Input& input : job.model.inputs()) {
    if (!job.data.Has(input.name)) continue;
    (job.data.HasRowsOf(input.name) ? with_rows : whole)
        .push_back(Quoted(input.name));
  }
  if (with_rows.empty() || with_rows.size() + whole.size() == 1) return;
  Say(StrCat("  Rows come from ", Join(with_rows),
             whole.empty() ? "" : "; each step gets all of ", Join(whole)));
}

std::string_view Describe(Kind kind) {
  switch (kind) {
    case Kind::kMerged:
      return "parameters that look merged, and so serve several layers";
    case Kind::kMergedWithBuffer:
      return "parameters that look merged with buffers, which then change too";
    case Kind::kTransposed:
      return "transposed copies, no longer tied to their originals";
    case Kind::kExporterMade:
      return "parameters that the exporter made";
    case Kind::kLost:
      return "the model's parameters that the file lacks";
    case Kind::kFoldedBatchNorm:
      return "batch norms that look folded into other weights";
    case Kind::kFrozenBatchNorm:
      return "frozen batch norms, which keep their running statistics";
    case Kind::kAttentionDropout:
      return "attention dropout, which the exporter cannot keep switched on";
    case Kind::kDropoutOff:
      break;
  }
  return "dropout that is switched off";
}

bool HasOp(const Job& job, std::string_view type) {
  return std::ranges::count(job.model.ops(), type, &Op::type) > 0;
}

std::string ExportCall(const Job& job, bool dynamo) {
  return StrCat(
      "torch.onnx.export(model.train(), example, 'model.onnx',\n",
      dynamo ? StrCat("        optimize=False, ", DynamicShapesArgument(job))
             : StrCat("        dynamo=False, do_constant_folding=False,\n"
                      "        training=torch.onnx.TrainingMode.TRAINING,\n"
                      "        ",
                      DynamicAxesArguments(job)),
      ')');
}

}  // namespace

void Say(const std::string& line) {
  (FLAGS_json ? PrintToStderr : Print)(line + '\n');
}

void Announce(const Job& job) {
  Say(StrCat("Training ", Quoted(job.model_path), " on ",
             DescribeDevices(job)));
  AnnounceParameters(job);
  AnnounceDoubts(job);
  Say(StrCat("  Lowers ", DescribeLoss(job)));
  Say(StrCat("  Takes ", DescribeSteps(job)));
  AnnounceFeeds(job);
  AnnouncePadding(job);
  if (!job.batch_note.empty()) Say(StrCat("  Note: ", job.batch_note));
}

void WarnOfExportFaults(const Job& job) {
  if (HasExtension(job.model_path, ".weft")) return;
  const std::optional<OriginalTensors> original =
      ReadOriginalTensors(job.model_path);
  const std::vector<ExportFault> faults =
      FindExportFaults(job.model, job.training.value().parameters, original);
  if (faults.empty()) return;

  std::string text =
      "this file may train differently from the model that was exported:\n";
  bool has_batch_norm = false;
  for (const auto& [kind, names] : faults) {
    text += StrCat("  ", Describe(kind), ": ", FirstFew(names), '\n');
    has_batch_norm = has_batch_norm || kind == Kind::kFoldedBatchNorm ||
                     kind == Kind::kFrozenBatchNorm;
  }
  if (!HasOp(job, "Dropout")) {
    text += "  any dropout that the model had is gone\n";
  }
  if (faults.size() == 1 && faults[0].kind == Kind::kAttentionDropout) {
    Warn(text + "  To keep it, write the attention out with an nn.Dropout");
    return;
  }
  // The dynamo exporter freezes batch norm in any mode.
  const bool dynamo = original && !has_batch_norm;
  Warn(StrCat(text,
              "  To avoid this, export an example of 2 or more rows with\n    ",
              ExportCall(job, dynamo)));
}

}  // namespace weft::cli
