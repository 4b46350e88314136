// `weft profile`. Timing each op costs time, so steps are taken twice: plain
// for the step time, and then timed for the table of ops.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "weft/tools/cli/command.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/job.h"
#include "weft/tools/cli/json.h"
#include "weft/tools/cli/signals.h"
#include "weft/tools/cli/stopwatch.h"

namespace weft::cli {
namespace {

constexpr int64_t kDefaultSteps = 30;

// Over all devices and steps.
struct OpTotal {
  std::string type;
  int64_t count = 0;
  double total_ms = 0;
};

struct Profile {
  double Percentile(double percent) const {
    const double rank = percent / 100 * static_cast<double>(step_ms.size() - 1);
    return std::lerp(step_ms[static_cast<size_t>(rank)],
                     step_ms[static_cast<size_t>(std::ceil(rank))],
                     rank - std::floor(rank));
  }
  double steps() const { return static_cast<double>(step_ms.size()); }
  double mean_ms() const {
    return std::accumulate(step_ms.begin(), step_ms.end(), 0.0) / steps();
  }

  std::vector<double> step_ms;  // In rising order.
  std::vector<OpTotal> ops;     // The slowest first.
};

Profile Measure(const Job& job, ParallelExecutor& executor,
                const PlanReport& plan) {
  const TensorMap feeds = job.FirstBatch();
  const auto take_step = [&](StepProfile* times) {
    ThrowIfInterrupted();
    const Stopwatch stopwatch;
    executor.Run(feeds, job.fetches, {.profile = times});
    return stopwatch.ms();
  };
  const int64_t steps = Given("steps") ? FLAGS_steps : kDefaultSteps;

  Profile profile;
  for (int i = 0; i < FLAGS_warmup; ++i) take_step(nullptr);
  for (int64_t i = 0; i < steps; ++i) {
    profile.step_ms.push_back(take_step(nullptr));
  }
  std::ranges::sort(profile.step_ms);

  std::map<std::string, OpTotal> totals;
  StepProfile times;
  for (int64_t i = 0; i < steps; ++i) {
    take_step(&times);
    for (size_t id = 0; id < plan.handles.size(); ++id) {
      OpTotal& total = totals[plan.handles[id].type];
      ++total.count;
      total.total_ms += times.handle_ms.at(id);
    }
  }
  for (const auto& [type, total] : totals) {
    profile.ops.push_back({type, total.count, total.total_ms});
  }
  std::ranges::stable_sort(profile.ops, std::greater(), &OpTotal::total_ms);
  return profile;
}

double RowsPerSecond(const Job& job, const Profile& profile) {
  return static_cast<double>(job.batch) / profile.mean_ms() * 1e3;
}

void PrintAsJson(const Job& job, const PlanReport& plan,
                 const Profile& profile) {
  std::vector<Json> ops;
  ops.reserve(profile.ops.size());
  for (const OpTotal& op : profile.ops) {
    ops.push_back(Json::Object(
        {{"type", op.type}, {"count", op.count}, {"total_ms", op.total_ms}}));
  }
  PrintJson({{"devices", Json::List(plan.devices)},
             {"threads", job.executor.threads},
             {"batch", job.batch},
             {"steps", profile.step_ms.size()},
             {"step_ms", profile.Percentile(50)},
             {"mean_step_ms", profile.mean_ms()},
             {"p10_step_ms", profile.Percentile(10)},
             {"p90_step_ms", profile.Percentile(90)},
             {"rows_per_second", RowsPerSecond(job, profile)},
             {"arena_bytes", plan.arena_bytes},
             {"unshared_bytes", plan.unshared_bytes},
             {"ops", Json::List(ops)}});
}

std::string OpTable(const Profile& profile) {
  double all_ms = 0;
  for (const OpTotal& op : profile.ops) all_ms += op.total_ms;
  std::vector<std::vector<std::string>> rows = {
      {"op", "calls/step", "ms/step", "share"}};
  for (const OpTotal& op : profile.ops) {
    rows.push_back(
        {Escaped(op.type), StrCat(op.count / std::ssize(profile.step_ms)),
         Fixed(op.total_ms / profile.steps(), 3),
         StrCat(Fixed(all_ms > 0 ? op.total_ms / all_ms * 100 : 0, 1), '%')});
  }
  return Table("lrrr", rows);
}

void PrintAsText(const Job& job, const PlanReport& plan,
                 const Profile& profile) {
  const auto at = [&](double percent) {
    return Fixed(profile.Percentile(percent), 3);
  };
  Print(StrCat(
      Count(std::ssize(profile.step_ms),
            job.training ? "training step" : "step"),
      " of ", Count(job.batch, "row"), " on ", DescribeDevices(job), "\n\n",
      Table("ll",
            {{"step",
              StrCat(at(50), " ms median, ", Fixed(profile.mean_ms(), 3),
                     " mean; 80% of steps took ", at(10), " to ", at(90))},
             {"rate",
              Count(std::llround(RowsPerSecond(job, profile)), "row") + "/s"},
             {"arena", StrCat(Bytes(plan.arena_bytes), " (",
                              Bytes(plan.unshared_bytes), " without reuse)")}}),
      '\n', OpTable(profile),
      "\nOps overlap across devices and threads, so their times can add up to "
      "more than a step.\n"));
}

void ProfileSteps(const std::string& model_path) {
  CheckRange("steps", FLAGS_steps, 1);
  CheckRange("warmup", FLAGS_warmup, 0);
  const Job job = LoadJob(model_path, Purpose::kStudy);
  Scope scope;
  ParallelExecutor executor(job.program(), scope, job.executor);
  const PlanReport plan = PlanJob(job);
  const Profile profile = Measure(job, executor, plan);
  (FLAGS_json ? PrintAsJson : PrintAsText)(job, plan, profile);
}

}  // namespace

Command ProfileCommand() {
  return {.name = "profile",
          .summary = "Times steps of run, or of train with --labels or --loss",
          .takes_model = true,
          .flags = Concat({{{"steps", "N", "Steps to time (default: 30)"},
                            {"warmup", "N"},
                            {"json"}},
                           StudyFlags()}),
          .example =
              "weft profile cnn.onnx --loss cross_entropy --batch 128 "
              "--devices cpu:0-1",
          .run = ProfileSteps};
}

}  // namespace weft::cli
