#include "weft/framework/io/onnx_order.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/platform/error.h"

namespace weft::io {
namespace {

// A node on the path of a depth-first search, which was reached by `value`.
struct Visit {
  int node;
  std::string_view value;
  int next_input = 0;
};

// The last of `path` reads `closing`, which the first writes.
[[noreturn]] void FailWithCycle(std::string_view closing,
                                std::span<const Visit> path) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string> values = {Quoted(closing)};
  for (const Visit& visit : path.subspan(1)) {
    if (values.size() == kMostShown) {
      values.emplace_back("others, the last of");
      break;
    }
    values.push_back(Quoted(visit.value));
  }
  values.push_back(Quoted(closing));
  Fail(ErrorCode::kInvalidArgument, "the graph has a cycle: ", values[0],
       " needs ", Join(std::span(values).subspan(1), " which needs "));
}

}  // namespace

void CheckHasNoCycle(const Nodes& nodes) {
  std::map<std::string_view, int> writers;
  for (int node = 0; node < nodes.size(); ++node) {
    for (const std::string& output : nodes[node].output()) {
      if (!output.empty()) writers.emplace(output, node);
    }
  }

  enum class State { kNew, kOnPath, kDone };
  std::vector<State> states(nodes.size());
  std::vector<Visit> path;
  const auto enter = [&](int node, std::string_view value) {
    if (states[node] == State::kOnPath) {
      FailWithCycle(value,
                    {std::ranges::find(path, node, &Visit::node), path.end()});
    }
    if (states[node] == State::kDone) return;
    states[node] = State::kOnPath;
    path.push_back({node, value});
  };
  for (int root = 0; root < nodes.size(); ++root) {
    for (enter(root, ""); !path.empty();) {
      Visit& visit = path.back();
      if (visit.next_input == nodes[visit.node].input_size()) {
        states[visit.node] = State::kDone;
        path.pop_back();
        continue;
      }
      const auto writer =
          writers.find(nodes[visit.node].input(visit.next_input++));
      if (writer != writers.end()) enter(writer->second, writer->first);
    }
  }
}

}  // namespace weft::io
