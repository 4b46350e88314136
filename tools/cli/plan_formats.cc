#include "weft/tools/cli/plan_formats.h"

#include <algorithm>
#include <string_view>

#include "weft/platform/strings.h"
#include "weft/tools/cli/console.h"

namespace weft::cli {
namespace {

using Handle = PlanReport::Handle;
using Variable = PlanReport::Variable;
using Rows = std::vector<std::vector<std::string>>;

std::string Title(const Handle& handle) {
  return StrCat(Escaped(handle.type),
                handle.name.empty() ? "" : " " + Quoted(handle.name));
}

std::string Summary(const PlanReport& plan) {
  std::vector<std::string> split(plan.split_feeds.size());
  std::ranges::transform(plan.split_feeds, split.begin(), Quoted);
  std::vector<std::string> counts;
  for (const auto& [kind, count] : plan.handle_counts) {
    if (count > 0) counts.push_back(StrCat(count, ' ', kind));
  }
  Rows rows = {
      {"devices", Join(plan.devices)},
      {"split", split.empty() ? "nothing was split" : Join(split)},
      {"handles", counts.empty() ? "none" : Join(counts)},
      {"fallbacks", plan.fallbacks.empty()
                        ? "none"
                        : StrCat(Count(std::ssize(plan.fallbacks), "op"),
                                 " given the whole batch on every device:")}};
  for (const std::string& op : plan.fallbacks) {
    rows.push_back({"", "  " + Escaped(op)});
  }
  rows.push_back(
      {"arena", StrCat(Bytes(plan.arena_bytes), " (",
                       Bytes(plan.unshared_bytes), " without reuse)")});
  return Table("ll", rows);
}

std::string ParameterTable(const std::vector<Parameter>& parameters) {
  Rows rows = {{"parameter", "type", "", "reason"}};
  for (const Parameter& parameter : parameters) {
    rows.push_back({Escaped(parameter.name), ToString(parameter.type),
                    parameter.trained ? "trained" : "fixed", parameter.reason});
  }
  return Table("llll", rows);
}

// The parts of one value on several devices are named once.
std::string InputNames(const PlanReport& plan, const Handle& handle) {
  std::vector<std::string> names;
  for (const int id : handle.inputs) {
    std::string name = Escaped(plan.variables[id].name);
    if (handle.device >= 0 || names.empty() || names.back() != name) {
      names.push_back(std::move(name));
    }
  }
  return Join(names);
}

std::string HandleText(const PlanReport& plan, size_t id) {
  const Handle& handle = plan.handles[id];
  std::string text = StrCat(
      '#', id, ' ', Title(handle), " (", InputNames(plan, handle), ')',
      handle.device < 0 ? "" : StrCat(" on device ", handle.device),
      handle.after.empty() ? "" : ", after #" + Join(handle.after, " #"), '\n');
  for (const int output : handle.outputs) {
    const Variable& variable = plan.variables[output];
    text += StrCat(
        "    -> ", Escaped(variable.name), ": ", variable.type, ' ',
        variable.layout,
        variable.device == handle.device
            ? ""
            : StrCat(" on device ", variable.device),
        variable.storage.empty() ? "" : ", " + Escaped(variable.storage), '\n');
  }
  return text;
}

// One line of a label. Graphviz reads both backslashes and HTML entities.
std::string DotText(const std::string& text) {
  std::string result;
  for (const char c : ValidUtf8(text)) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
    if (c == '&') result += "amp;";
  }
  return result;
}

// Of the handles and variables on `device`; -1 for the handles that span them.
std::string DotNodes(const PlanReport& plan, int device,
                     std::string_view indent) {
  std::string text;
  for (size_t id = 0; id < plan.handles.size(); ++id) {
    const Handle& handle = plan.handles[id];
    if (handle.device != device) continue;
    text += StrCat(indent, 'h', id, " [label=\"", DotText(Title(handle)),
                   "\", shape=box, style=filled, fillcolor=",
                   handle.kind == "compute" ? "lightblue" : "orange", "];\n");
  }
  for (size_t id = 0; id < plan.variables.size(); ++id) {
    const Variable& variable = plan.variables[id];
    if (variable.device != device) continue;
    text += StrCat(indent, 'v', id, " [label=\"",
                   DotText(Escaped(variable.name)), "\\n", variable.type, ' ',
                   variable.layout, "\", shape=plaintext];\n");
  }
  return text;
}

// Solid for data, and dashed where a handle only waits for another.
std::string DotEdges(const PlanReport& plan, size_t id) {
  const Handle& handle = plan.handles[id];
  std::string text;
  for (const int input : handle.inputs) {
    text += StrCat("  v", input, " -> h", id, ";\n");
  }
  for (const int output : handle.outputs) {
    text += StrCat("  h", id, " -> v", output, ";\n");
  }
  for (const int earlier : handle.after) {
    if (std::ranges::find_first_of(handle.inputs,
                                   plan.handles[earlier].outputs) ==
        handle.inputs.end()) {
      text += StrCat("  h", earlier, " -> h", id, " [style=dashed];\n");
    }
  }
  return text;
}

Json ToJson(const Handle& handle) {
  return Json::Object(
      {{"kind", handle.kind},
       {"type", handle.type},
       {"name", handle.name},
       {"device", handle.device < 0 ? Json() : Json(handle.device)},
       {"inputs", Json::List(handle.inputs)},
       {"outputs", Json::List(handle.outputs)},
       {"after", Json::List(handle.after)}});
}

Json ToJson(const Variable& variable) {
  return Json::Object({{"name", variable.name},
                       {"device", variable.device},
                       {"type", variable.type},
                       {"layout", variable.layout},
                       {"storage", variable.storage}});
}

Json ToJson(const Parameter& parameter) {
  return Json::Object({{"name", parameter.name},
                       {"type", ToString(parameter.type)},
                       {"trained", parameter.trained},
                       {"reason", parameter.reason}});
}

template <typename T>
Json ToJson(const std::vector<T>& items) {
  std::vector<Json> list;
  list.reserve(items.size());
  for (const T& item : items) list.push_back(ToJson(item));
  return Json::List(list);
}

}  // namespace

std::string PlanAsText(const PlanReport& plan,
                       const std::vector<Parameter>& parameters) {
  std::string text = Summary(plan) + '\n';
  if (!parameters.empty()) text += ParameterTable(parameters) + '\n';
  for (size_t id = 0; id < plan.handles.size(); ++id) {
    text += HandleText(plan, id);
  }
  return text;
}

std::string PlanAsDot(const PlanReport& plan) {
  std::string text = "digraph plan {\n";
  for (int device = 0; device < std::ssize(plan.devices); ++device) {
    text += StrCat("  subgraph cluster_", device, " {\n    label=\"device ",
                   device, ": ", plan.devices[device], "\";\n",
                   DotNodes(plan, device, "    "), "  }\n");
  }
  text += DotNodes(plan, -1, "  ");
  for (size_t id = 0; id < plan.handles.size(); ++id) {
    text += DotEdges(plan, id);
  }
  return text + "}\n";
}

Json::Members PlanAsJson(const PlanReport& plan,
                         const std::vector<Parameter>& parameters) {
  const Json::Members counts(plan.handle_counts.begin(),
                             plan.handle_counts.end());
  return {{"devices", Json::List(plan.devices)},
          {"split_feeds", Json::List(plan.split_feeds)},
          {"handles", Json::Object(counts)},
          {"fallbacks", plan.fallbacks.size()},
          {"fallback_ops", Json::List(plan.fallbacks)},
          {"arena_bytes", plan.arena_bytes},
          {"unshared_bytes", plan.unshared_bytes},
          {"parameters", ToJson(parameters)},
          {"graph", Json::Object({{"variables", ToJson(plan.variables)},
                                  {"handles", ToJson(plan.handles)}})}};
}

}  // namespace weft::cli
