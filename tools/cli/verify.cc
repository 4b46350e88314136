// `weft verify`.

#include "weft/framework/verify.h"

#include <string>
#include <vector>

#include "weft/tools/cli/command.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/job.h"
#include "weft/tools/cli/json.h"
#include "weft/tools/cli/signals.h"

namespace weft::cli {
namespace {

using Setting = VerifyReport::Setting;

// As the flags take them.
std::string DevicesOf(const Setting& setting) {
  std::string devices = PlaceRanges(setting.devices);
  std::erase(devices, ' ');
  return devices;
}

std::string StrategyOf(const Setting& setting) {
  return setting.reduce == ReduceStrategy::kReduce ? "reduce" : "all_reduce";
}

Json::Members MembersOf(const Setting& setting) {
  return {{"devices", DevicesOf(setting)},
          {"reduce", StrategyOf(setting)},
          {"seed", setting.seed}};
}

void PrintAsJson(const VerifyReport& report) {
  std::vector<Json> agreed;
  agreed.reserve(report.agreed.size());
  for (const Setting& setting : report.agreed) {
    agreed.push_back(Json::Object(MembersOf(setting)));
  }
  Json difference;
  if (report.difference) {
    Json::Members members = MembersOf(report.difference->setting);
    members.emplace_back("op", report.difference->op);
    members.emplace_back("variable", report.difference->variable);
    members.emplace_back("detail", report.difference->detail);
    difference = Json::Object(members);
  }
  PrintJson({{"agreed", Json::List(agreed)}, {"difference", difference}});
}

void VerifyStep(const std::string& model_path) {
  const Job job = LoadJob(model_path, Purpose::kStudy);
  VerifyOptions options{.executor = job.executor};
  if (!Given("devices")) options.executor.devices.clear();
  if (Given("reduce")) options.strategies = {job.executor.reduce};
  options.on_agreement = [](const Setting& setting) {
    if (!FLAGS_json) {
      Print(StrCat("ok  ", DevicesOf(setting), ", ", StrategyOf(setting),
                   ", seed ", setting.seed, '\n'));
    }
    ThrowIfInterrupted();
  };

  const VerifyReport report =
      Verify(job.program(), job.FirstBatch(), job.fetches, options);
  if (FLAGS_json) PrintAsJson(report);
  if (report.difference) {
    // The seed that was given also drew the feeds, and leads to the same seeds.
    const Setting& setting = report.difference->setting;
    Fail(ErrorCode::kFailed, *report.difference, "\nTo see it again, add ",
         "--devices ", DevicesOf(setting), " --reduce ", StrategyOf(setting),
         " --threads ", job.executor.threads, " --seed ", FLAGS_seed);
  }
  if (!FLAGS_json) {
    Print(StrCat("\nThe ", job.training ? "training step" : "step", " of ",
                 Count(job.batch, "row"), " gives the interpreter's answer in ",
                 Count(std::ssize(report.agreed), "setting"), ".\n"));
  }
}

FlagList VerifyFlags() {
  FlagList flags = Concat({{{"json"}}, StudyFlags()});
  for (Flag& flag : flags) {
    if (flag.name == "devices") {
      flag.help =
          "Tries only these (default: 1, 2, 3 and 8, of cpu and of sim)";
    } else if (flag.name == "reduce") {
      flag.help = "Tries only this strategy (default: both)";
    } else if (flag.name == "seed") {
      flag.help = "For random feeds, and the first of sim's three schedules";
    }
  }
  return flags;
}

}  // namespace

Command VerifyCommand() {
  return {.name = "verify",
          .summary = "Checks that many devices give the one-device answer",
          .takes_model = true,
          .flags = VerifyFlags(),
          .example = "weft verify cnn.onnx --loss cross_entropy",
          .run = VerifyStep};
}

}  // namespace weft::cli
