#include "weft/framework/core/profile.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

#include "weft/framework/core/profile_cursor.h"
#include "weft/platform/error.h"
#include "weft/platform/limits.h"

namespace weft {
namespace {

// Over two years, 256 TiB, and so on: beyond any real run, and small enough
// that whoever reads a profile can add such numbers up.
constexpr int64_t kMaxNanoseconds = int64_t{1} << 56;
constexpr int64_t kMaxTotalNanoseconds = int64_t{1} << 62;
constexpr int64_t kMaxCount = int64_t{1} << 48;
constexpr double kMaxFlops = 1e24;

int64_t SteadyNanoseconds() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::nanoseconds(now).count();
}

template <typename... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) Fail(ErrorCode::kInvalidArgument, parts...);
}

template <typename T>
void CheckRange(const char* what, T value, int64_t least, int64_t most) {
  Require(
      std::cmp_greater_equal(value, least) && std::cmp_less_equal(value, most),
      what, " is ", value, ", which is not from ", least, " to ", most);
}

// Calls check(item, index), and adds to an error which item it is about.
template <typename T, typename Check>
void CheckEach(const char* what, const std::vector<T>& items,
               const Check& check) {
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    try {
      check(items[i], i);
    } catch (...) {
      RethrowWithContext(StrCat(what, ' ', i));
    }
  }
}

void CheckHandle(const PlanReport& plan, const PlanReport::Handle& handle,
                 int64_t id) {
  CheckRange("its device", handle.device, -1, std::ssize(plan.devices) - 1);
  for (const auto* variables : {&handle.inputs, &handle.outputs}) {
    for (int variable : *variables) {
      CheckRange("a variable", variable, 0, std::ssize(plan.variables) - 1);
    }
  }
  for (int earlier : handle.after) {
    Require(earlier >= 0 && earlier < id, "it waits for ", earlier,
            ", which is not an earlier handle");
  }
  Require(handle.flops >= 0 && handle.flops <= kMaxFlops, "it counts ",
          handle.flops, " flops");
  CheckRange("its size", handle.bytes, 0, kMaxCount);
}

void CheckBuffer(const PlanReport& plan, const PlanReport::Buffer& buffer) {
  CheckRange("its id", buffer.id, 0, std::ssize(plan.variables) - 1);
  CheckRange("its device", buffer.device, 0, std::ssize(plan.devices) - 1);
  const size_t arena = plan.device_arena_bytes[buffer.device];
  Require(buffer.bytes <= arena && buffer.offset <= arena - buffer.bytes,
          "it does not lie within its arena");
  const int64_t last_handle = std::ssize(plan.handles) - 1;
  CheckRange("its first handle", buffer.first, 0, last_handle);
  CheckRange("its last handle", buffer.last, buffer.first, last_handle);
}

void CheckPlan(const PlanReport& plan) {
  Require(!plan.devices.empty(), "it has no device");
  Require(plan.device_arena_bytes.size() == plan.devices.size(), "it has ",
          plan.device_arena_bytes.size(), " arenas for ", plan.devices.size(),
          " devices");
  for (size_t bytes : plan.device_arena_bytes) {
    CheckRange("an arena's size", bytes, 0, kMaxCount);
  }
  for (size_t bytes :
       {plan.arena_bytes, plan.unshared_bytes, plan.live_bytes}) {
    CheckRange("a size of its memory", bytes, 0, kMaxCount);
  }
  for (const auto& [kind, count] : plan.handle_counts) {
    CheckRange("a count of handles", count, 0, std::ssize(plan.handles));
  }
  CheckEach("variable", plan.variables, [&](const auto& variable, int64_t) {
    CheckRange("its device", variable.device, 0, std::ssize(plan.devices) - 1);
    CheckRange("its size", variable.bytes, 0, kMaxCount);
    CheckRange("its buffer", variable.buffer, 0,
               std::ssize(plan.variables) - 1);
  });
  CheckEach("handle", plan.handles, [&](const auto& handle, int64_t id) {
    CheckHandle(plan, handle, id);
  });
  int64_t bytes = 0;
  CheckEach("buffer", plan.buffers, [&](const auto& buffer, int64_t) {
    CheckBuffer(plan, buffer);
    bytes += static_cast<int64_t>(buffer.bytes);
    CheckRange("the size of all up to it", bytes, 0, kMaxCount);
  });
}

void CheckGraph(const Profile::Graph& graph, int64_t processes) {
  CheckPlan(graph.plan);
  CheckRange("the number of threads", graph.threads, 1,
             kMaxThreads * processes);
  Require(graph.reduce == "all_reduce" || graph.reduce == "reduce",
          Quoted(graph.reduce), " is not a reduce strategy");
  for (const auto& [name, type] : graph.feeds) NumElements(type.shape);
  CheckRange("the number of rows", graph.rows, 0, kMaxCount);
  CheckRange("the number of runs", graph.runs, 0, kMaxCount);
  Require(graph.total_ns.size() == graph.plan.handles.size(), "it has ",
          graph.total_ns.size(), " totals for ", graph.plan.handles.size(),
          " handles");
}

void CheckProcesses(const Profile::Graph& graph, int processes) {
  if (processes == 1) return;
  Require(graph.processes.size() == graph.plan.devices.size(),
          "it does not give each device a process");
  for (int process : graph.processes) {
    CheckRange("a device's process", process, 0, processes - 1);
  }
  for (int process = 0; process < processes; ++process) {
    Require(std::ranges::count(graph.processes, process) > 0, "process ",
            process, " has no device");
  }
  int copies = 0;
  for (const PlanReport::Handle& handle : graph.plan.handles) {
    if (handle.device >= 0 && copies > 0) break;
    if (handle.device < 0) copies = (copies + 1) % processes;
  }
  Require(copies == 0, "a handle between devices is not in every process");
}

void CheckOverlaps(const Profile::Run& run) {
  std::vector<Profile::Event> events = run.events;
  std::ranges::sort(events, {}, [](const Profile::Event& event) {
    return std::tuple(event.track, event.start_ns, event.end_ns);
  });
  for (size_t i = 1; i < events.size(); ++i) {
    Require(events[i].track != events[i - 1].track ||
                events[i].start_ns >= events[i - 1].end_ns,
            "two events overlap on track ", events[i].track);
  }
}

// Goes through the steps in order, and takes what was kept off the totals.
class StepChecker {
 public:
  explicit StepChecker(const Profile& profile)
      : profile_(profile), step_ns_left_(profile.total_step_ns) {
    int64_t all_ns = 0;
    for (const Profile::Graph& graph : profile.graphs) {
      for (int64_t total : graph.total_ns) {
        CheckRange("a handle's total", total, 0, kMaxTotalNanoseconds - all_ns);
        all_ns += total;
      }
      runs_left_.push_back(graph.runs);
      ns_left_.push_back(graph.total_ns);
    }
  }

  void CheckStep(const Profile::Step& step) {
    AdvanceTo("its start", step.start_ns);
    Require(!step.runs.empty(), "it has no run");
    CheckEach("run", step.runs,
              [this](const auto& run, int64_t) { CheckRun(run); });
    AdvanceTo("its end", step.end_ns);
    step_ns_left_ -= step.end_ns - step.start_ns;
    Require(step_ns_left_ >= 0, "the total time of steps does not cover it");
  }

 private:
  void AdvanceTo(const char* what, int64_t time) {
    CheckRange(what, time, now_, kMaxNanoseconds);
    now_ = time;
  }

  void CheckRun(const Profile::Run& run) {
    CheckRange("its graph", run.graph, 0, std::ssize(profile_.graphs) - 1);
    AdvanceTo("its start", run.start_ns);
    AdvanceTo("its end", run.end_ns);
    Require(run.entries_ns.size() == profile_.hosts.size(), "it has ",
            run.entries_ns.size(), " entries for ", profile_.hosts.size(),
            " processes");
    for (int64_t entry_ns : run.entries_ns) {
      CheckRange("an entry", entry_ns, run.start_ns, run.end_ns);
    }
    Require(runs_left_[run.graph]-- > 0, "its graph's runs do not count it");
    const auto& handles = profile_.graphs[run.graph].plan.handles;
    Require(run.events.size() == handles.size(), "it has ", run.events.size(),
            " events for ", handles.size(), " handles");
    CheckEach("handle", run.events,
              [&](const auto&, int64_t handle) { CheckEvent(run, handle); });
    CheckOverlaps(run);
  }

  void CheckEvent(const Profile::Run& run, int64_t handle) {
    const Profile::Graph& graph = profile_.graphs[run.graph];
    const Profile::Event& event = run.events[handle];
    CheckRange("its track", event.track, 0, std::ssize(profile_.tracks) - 1);
    CheckRange("its start", event.start_ns, run.start_ns, run.end_ns);
    CheckRange("its end", event.end_ns, event.start_ns, run.end_ns);
    for (int earlier : graph.plan.handles[handle].after) {
      Require(run.events[earlier].end_ns <= event.start_ns,
              "it starts before the end of handle ", earlier,
              ", which it waits for");
    }
    CheckRange("the help that it had", event.helped_ns, 0, helped_ns_left_);
    helped_ns_left_ -= event.helped_ns;
    int64_t& left = ns_left_[run.graph][handle];
    left -= event.end_ns - event.start_ns;
    Require(left >= 0, "its total does not cover it");
  }

  const Profile& profile_;
  int64_t now_ = 0;
  int64_t step_ns_left_;
  int64_t helped_ns_left_ = kMaxTotalNanoseconds / 2;
  std::vector<int64_t> runs_left_;             // By graph.
  std::vector<std::vector<int64_t>> ns_left_;  // By graph and handle.
};

}  // namespace

void Profile::BeginStep() {
  details::ProfileCursor::BeginStep(*this, SteadyNanoseconds());
}

void Profile::EndStep() {
  details::ProfileCursor::EndStep(*this, SteadyNanoseconds());
}

void Profile::Check() const {
  Require(!steps.empty(), "no step was recorded");
  CheckRange("the number of steps", total_steps, std::ssize(steps), kMaxCount);
  CheckRange("the total time of steps", total_step_ns, 0, kMaxNanoseconds);
  CheckRange("the number of unlisted steps", unlisted_steps, 0,
             total_steps - std::ssize(steps));
  CheckRange("the number of unlisted rows", unlisted_rows, 0, kMaxNanoseconds);
  CheckEach("track", tracks, [this](const Track& track, int64_t) {
    CheckRange("its process", track.process, 0, processes() - 1);
  });
  CheckEach("graph", graphs, [this](const Graph& graph, int64_t) {
    CheckGraph(graph, processes());
    CheckProcesses(graph, processes());
  });
  StepChecker checker(*this);
  CheckEach("step", steps,
            [&](const Step& step, int64_t) { checker.CheckStep(step); });
}

}  // namespace weft
