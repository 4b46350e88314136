// `weft plan`.

#include <string>
#include <vector>

#include "weft/tools/cli/command.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/job.h"
#include "weft/tools/cli/json.h"
#include "weft/tools/cli/plan_formats.h"
#include "weft/tools/cli/signals.h"

namespace weft::cli {
namespace {

std::string FormatFromFlags() {
  if (FLAGS_format != "text" && FLAGS_format != "dot" &&
      FLAGS_format != "json") {
    RefuseValue("format", "text, dot or json", FLAGS_format);
  }
  if (FLAGS_json && Given("format") && FLAGS_format != "json") {
    Fail(ErrorCode::kInvalidArgument, "--json cannot go with --format ",
         FLAGS_format);
  }
  return FLAGS_json ? "json" : FLAGS_format;
}

void ShowPlan(const std::string& model_path) {
  const std::string format = FormatFromFlags();
  const Job job = LoadJob(model_path, Purpose::kStudy);
  const PlanReport plan = PlanJob(job, FLAGS_after);
  ThrowIfInterrupted();

  std::vector<Parameter> parameters;
  if (job.training) parameters = job.training->parameters;
  if (format == "json") {
    PrintJson(PlanAsJson(plan, parameters));
  } else {
    Print(format == "dot" ? PlanAsDot(plan) : PlanAsText(plan, parameters));
  }
}

}  // namespace

Command PlanCommand() {
  return {.name = "plan",
          .summary = "Shows how a step is divided among the devices",
          .takes_model = true,
          .flags = Concat(
              {{{"format", "text|dot|json"}, {"after", "PASS"}, {"json"}},
               StudyFlags()}),
          .example =
              "weft plan cnn.onnx --loss cross_entropy --batch 128 --devices "
              "cpu:0-3",
          .run = ShowPlan};
}

}  // namespace weft::cli
