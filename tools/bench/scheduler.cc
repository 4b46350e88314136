// What a task costs in weft, Taskflow, oneTBB's flow graph and a plain loop, on
// prebuilt graphs of five shapes that are run again and again. In weft each
// task is a custom op in a ComputationOpHandle, and each run a BoundPlan's
// step.

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>
#include <x86intrin.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <memory>
#include <numeric>
#include <random>
#include <string_view>
#include <taskflow/taskflow.hpp>

#include "weft/details/bound_plan.h"
#include "weft/details/handles/computation_op_handle.h"
#include "weft/tools/bench/timing.h"

namespace weft::bench {
namespace {

constexpr int kWorkers = 2;

// What each task waits for: only tasks before it.
using Graph = std::vector<std::vector<int>>;

Graph Chain() {
  Graph graph(10'000);
  for (int i = 1; i < std::ssize(graph); ++i) graph[i] = {i - 1};
  return graph;
}

Graph Wavefront() {
  constexpr int kSide = 100;
  Graph graph(kSide * kSide);
  for (int i = 0; i < std::ssize(graph); ++i) {
    if (i >= kSide) graph[i].push_back(i - kSide);
    if (i % kSide > 0) graph[i].push_back(i - 1);
  }
  return graph;
}

Graph Tree() {
  Graph graph(8191);
  for (int i = 1; i < std::ssize(graph); ++i) graph[i] = {(i - 1) / 2};
  return graph;
}

Graph Fan() {
  constexpr int kWidth = 10'000;
  Graph graph(kWidth + 2, {0});
  graph.front().clear();
  graph.back().resize(kWidth);
  std::iota(graph.back().begin(), graph.back().end(), 1);
  return graph;
}

Graph Layers() {
  constexpr int kWidth = 50;
  Graph graph(200 * kWidth);
  std::mt19937 random(1);
  for (int i = kWidth; i < std::ssize(graph); ++i) {
    const int layer_before = (i / kWidth - 1) * kWidth;
    while (graph[i].size() < 3) {
      const int before = layer_before + static_cast<int>(random() % kWidth);
      if (std::ranges::count(graph[i], before) == 0) graph[i].push_back(before);
    }
  }
  return graph;
}

struct Shape {
  const char* name;
  Graph (*make)();
};

constexpr auto kShapes = std::to_array<Shape>({{"chain", Chain},
                                               {"wavefront", Wavefront},
                                               {"tree", Tree},
                                               {"fan", Fan},
                                               {"layers", Layers}});

struct Size {
  const char* name;
  double nanoseconds;
  double speedup;  // The target, over the loop.
};

constexpr auto kSizes = std::to_array<Size>(
    {{"empty", 0, 0}, {"200ns", 200, 1.5}, {"1us", 1000, 1.8}});
constexpr double kEmptyTarget = 1.0 / 3;  // Of the better peer's time.
constexpr double kChainTarget = 1.03;     // Of the loop's time.

// Every contender's task.
struct Spin {
  void operator()() const {
    if (ticks == 0) return;
    for (const uint64_t start = __rdtsc(); __rdtsc() - start < ticks;) {
    }
  }

  uint64_t ticks;
};

Contender Loop(const Graph& graph, Spin spin) {
  return [tasks = std::vector<std::function<void()>>(graph.size(), spin)] {
    for (const auto& task : tasks) task();
  };
}

// The longest spin that takes no more than `nanoseconds` in the plain loop.
Spin SpinFor(double nanoseconds) {
  if (nanoseconds == 0) return {0};
  const Graph graph(100);
  Spin spin{0};
  for (uint64_t step = 1 << 13; step > 0; step /= 2) {
    const Contender loop = Loop(graph, {spin.ticks + step});
    std::array<double, 20> runs{};
    for (double& run : runs) run = Seconds(loop);
    if (std::ranges::min(runs) * 1e9 <= nanoseconds * graph.size()) {
      spin.ticks += step;
    }
  }
  return spin;
}

// Each op reads its predecessors' outputs, and no memory is reused, so the plan
// has the graph's edges and no others.
details::Plan PlanFor(const Graph& graph, const OpDef& op,
                      const details::Topology& topology) {
  const TensorType type{DataType::kFloat32, {1}};
  details::SsaGraph ssa(topology);
  std::vector<details::VarId> outputs;
  for (const std::vector<int>& after : graph) {
    const std::string name = StrCat("task", outputs.size());
    std::vector<details::VarId> inputs;
    for (int before : after) inputs.push_back(outputs[before]);
    outputs.push_back(
        ssa.AddValue(name, type, details::Layout::On(0)).parts[0]);
    ssa.StorageOf(outputs.back()).offset = ssa.arena_bytes[0];
    ssa.arena_bytes[0] += kAlignment;

    const Signature signature{.inputs = std::vector(after.size(), type),
                              .outputs = {type}};
    ssa.Add<details::ComputationOpHandle>(
        ssa, std::make_shared<details::Computation>(&op, signature, name, name),
        0, inputs, std::vector{outputs.back()});
  }
  details::Plan plan(std::move(ssa));
  for (details::TaskId task = 0; task < graph.size(); ++task) {
    if (!std::ranges::is_permutation(plan.schedule().predecessors()[task],
                                     graph[task])) {
      Fail(ErrorCode::kFailed, "the plan has other edges into task ", task);
    }
  }
  return plan;
}

class WeftGraph {
 public:
  WeftGraph(const Graph& graph, Spin spin, details::Sharing sharing)
      : op_{.type = "Spin",
            .cpu = [spin](PrepareContext&) -> Kernel {
              return [spin](const KernelContext&) { spin(); };
            }},
        runtime_(topology_, kWorkers, /*seed=*/0),
        plan_(PlanFor(graph, op_, topology_), runtime_, sharing) {}

  void operator()() {
    ScopeLease lease(scope_);
    plan_.Run(lease, {}, std::chrono::minutes(1), nullptr);
  }

 private:
  const details::Topology topology_{{Place{Backend::kCpu, 0}}};
  const OpDef op_;
  details::Runtime runtime_;
  details::BoundPlan plan_;
  Scope scope_;
};

class TaskflowGraph {
 public:
  TaskflowGraph(const Graph& graph, Spin spin) {
    std::vector<tf::Task> tasks;
    for (const std::vector<int>& after : graph) {
      tasks.push_back(flow_.emplace(spin));
      for (int before : after) tasks[before].precede(tasks.back());
    }
  }

  void operator()() { executor_.run(flow_).wait(); }

 private:
  tf::Taskflow flow_;
  tf::Executor executor_{kWorkers};
};

class TbbGraph {
 public:
  TbbGraph(const Graph& graph, Spin spin) {
    for (const std::vector<int>& after : graph) {
      Node& node = nodes_.emplace_back(flow_, [spin](Message) { spin(); });
      for (int before : after) tbb::flow::make_edge(nodes_[before], node);
      if (after.empty()) roots_.push_back(&node);
    }
  }

  void operator()() {
    for (Node* root : roots_) root->try_put({});
    flow_.wait_for_all();
  }

 private:
  using Message = tbb::flow::continue_msg;
  using Node = tbb::flow::continue_node<Message>;

  tbb::flow::graph flow_;
  std::deque<Node> nodes_;
  std::vector<Node*> roots_;
};

// In nanoseconds per node.
struct Result {
  double weft;
  double taskflow;
  double tbb;
  double loop;
  double shared;  // weft with sharing forced; only for empty tasks.
};

Result Measure(const Graph& graph, Spin spin) {
  WeftGraph weft(graph, spin, details::Sharing::kByCost);
  WeftGraph shared(graph, spin, details::Sharing::kAlways);
  TaskflowGraph taskflow(graph, spin);
  TbbGraph tbb(graph, spin);
  std::vector<Contender> contenders = {std::ref(weft), std::ref(taskflow),
                                       std::ref(tbb), Loop(graph, spin)};
  if (spin.ticks == 0) contenders.emplace_back(std::ref(shared));

  std::vector<double> times = Race(contenders);
  times.resize(5);
  for (double& time : times) time *= 1e9 / static_cast<double>(graph.size());
  return {times[0], times[1], times[2], times[3], times[4]};
}

void PrintRow(const Size& size, const Shape& shape, const Result& result) {
  std::printf("%-6s %-10s %8.1f %8.1f %8.1f %8.1f   ", size.name, shape.name,
              result.weft, result.taskflow, result.tbb, result.loop);
  const auto print = [](double ratio, const char* of, bool at_most,
                        double target) {
    const bool met = at_most ? ratio <= target : ratio >= target;
    std::printf("%5.3f %-18s %s %.3f %-6s", ratio, of,
                at_most ? "<=" : ">=", target, met ? "met" : "MISSED");
  };
  if (size.nanoseconds == 0) {
    print(result.weft / std::min(result.taskflow, result.tbb),
          "of the better peer", true, kEmptyTarget);
    std::printf(" %8.1f", result.shared);
  } else if (shape.make == Chain) {
    print(result.weft / result.loop, "of the loop's time", true, kChainTarget);
  } else {
    print(result.loop / result.weft, "x the loop's speed", false, size.speedup);
  }
  std::printf("\n");
}

void PrintTable() {
  std::printf("Nanoseconds per node, %d workers\n", kWorkers);
  std::printf("%-6s %-10s %8s %8s %8s %8s   %-24s %-15s %8s\n", "tasks",
              "shape", "weft", "taskflow", "tbb", "loop", "weft's ratio",
              "target", "weft, sharing forced");
  for (const Size& size : kSizes) {
    const Spin spin = SpinFor(size.nanoseconds);
    for (const Shape& shape : kShapes) {
      PrintRow(size, shape, Measure(shape.make(), spin));
    }
  }
}

void PrintJson() {
  for (const Size& size : kSizes) {
    const Spin spin = SpinFor(size.nanoseconds);
    std::printf(R"(%s"%s": )", &size == kSizes.data() ? "{" : ", ", size.name);
    for (const Shape& shape : kShapes) {
      const Result result = Measure(shape.make(), spin);
      std::printf(R"(%s"%s": {"weft": %.2f, "taskflow": %.2f, )"
                  R"("tbb": %.2f, "loop": %.2f})",
                  &shape == kShapes.data() ? "{" : ", ", shape.name,
                  result.weft, result.taskflow, result.tbb, result.loop);
    }
    std::printf("}");
  }
  std::printf("}\n");
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) try {
  const bool json = argc == 2 && std::string_view(argv[1]) == "--json";
  if (argc > 1 && !json) {
    std::fprintf(stderr, "usage: scheduler [--json]\n");
    return 2;
  }
  const tbb::global_control workers(
      tbb::global_control::max_allowed_parallelism, weft::bench::kWorkers);
  json ? weft::bench::PrintJson() : weft::bench::PrintTable();
} catch (const std::exception& error) {
  std::fprintf(stderr, "scheduler: %s\n", error.what());
  return 1;
}
