#include "weft/framework/core/op_form.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "weft/framework/core/op_registry.h"

namespace weft {
namespace {

void CheckArity(const OpDef& def, Arity arity, int64_t count,
                std::string_view what) {
  if (count >= arity.min && count <= arity.max) return;
  std::string range = StrCat(arity.min);
  if (arity.max == Arity::kAny) {
    range += " or more";
  } else if (arity.max > arity.min) {
    range += StrCat(" to ", arity.max);
  }
  Fail(ErrorCode::kInvalidArgument, "the number of ", what, " of ", def.type,
       " must be ", range, ", not ", count);
}

}  // namespace

int CountOutputs(const Op& op) {
  auto count = static_cast<int>(op.outputs.size());
  while (count > 1 && op.outputs[count - 1].empty()) --count;
  return count;
}

bool LacksKey(const OpDef& def, const Op& op) {
  auto given = std::ssize(op.inputs);
  while (given > 0 && op.inputs[given - 1].empty()) --given;
  return def.draws && given < def.inputs.max && def.draws(op);
}

void CheckCall(const OpDef& def, const Call& call) {
  CheckArity(def, def.inputs, std::ssize(call.inputs), "inputs");
  CheckArity(def, def.outputs, call.num_outputs, "outputs");
  const bool has_gaps = def.lower && def.inputs.max != Arity::kAny;
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    if (call.inputs[i] == Value::kNone && (i < def.inputs.min || !has_gaps)) {
      Fail(ErrorCode::kInvalidArgument, "input ", i, " of ", def.type,
           " cannot be left out");
    }
  }
  for (const auto& [name, value] : call.attributes.entries()) {
    if (std::ranges::find(def.attributes, name) == def.attributes.end()) {
      Fail(ErrorCode::kUnsupported, def.type, " has no attribute ",
           Quoted(name));
    }
  }
}

void CheckForm(const OpDef& def, const Op& op) {
  constexpr Value kGiven{0};
  std::vector<Value> inputs;
  inputs.reserve(op.inputs.size());
  for (const std::string& name : op.inputs) {
    inputs.push_back(name.empty() ? Value::kNone : kGiven);
  }
  if (LacksKey(def, op)) {
    inputs.resize(def.inputs.max, Value::kNone);
    inputs.back() = kGiven;  // The key that it will be given.
  }
  while (!inputs.empty() && inputs.back() == Value::kNone) inputs.pop_back();
  CheckCall(def, {inputs, op.attributes, CountOutputs(op)});
}

}  // namespace weft
