#include "weft/framework/core/random_state.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "weft/framework/core/op_form.h"

namespace weft {
namespace {

bool NeedsKey(const Op& op, const OpRegistry& ops) {
  const OpDef* def = ops.Find(op.type);
  return def != nullptr && LacksKey(*def, op);
}

// Adds to a copy of a program, under names that the original does not have.
class Keyer {
 public:
  explicit Keyer(const Program& original) : original_(original) {
    for (const Input& input : original.inputs()) result_.AddInput(input);
    for (const Persistent& persistent : original.persistents()) {
      result_.AddPersistent(persistent);
    }
  }

  Program Run(const OpRegistry& ops, uint64_t seed) && {
    // A program that has the state already advances it already.
    const bool is_new = !original_.Has(state_);
    if (is_new) {
      result_.AddPersistent(
          {state_, Tensor::Of<int64_t>({2}, {static_cast<int64_t>(seed), 0}),
           Persistent::Role::kBuffer});
    }
    for (int64_t i = 0; i < std::ssize(original_.ops()); ++i) {
      Op op = original_.ops()[i];
      if (NeedsKey(op, ops)) {
        op.inputs.resize(ops.Find(op.type)->inputs.max);
        op.inputs.back() = AddKey(op, i);
      }
      result_.AddOp(std::move(op));
    }
    if (is_new) {
      result_.AddOp(
          {"Add", {state_, AddInts("weft.next_step", {0, 1})}, {state_}});
    }
    for (const std::string& output : original_.outputs()) {
      result_.AddOutput(output);
    }
    return std::move(result_);
  }

 private:
  std::string AddInts(const std::string& base, std::vector<int64_t> values) {
    const std::string name = original_.UnusedName(base);
    result_.AddOp(
        {"Constant", {}, {name}, {{"value_ints", std::move(values)}}});
    return name;
  }

  std::string AddKey(const Op& op, int64_t number) {
    const std::string key =
        AddInts(StrCat("weft.key_of_op_", number), {number});
    result_.AddOp(
        {"Concat", {state_, key}, {key}, {{"axis", int64_t{0}}}, op.name});
    return key;
  }

  const Program& original_;
  const std::string state_{kRandomState};
  Program result_;
};

}  // namespace

Program WithRandomState(Program program, const OpRegistry& ops, uint64_t seed) {
  const auto needs_key = [&ops](const Op& op) { return NeedsKey(op, ops); };
  if (std::ranges::none_of(program.ops(), needs_key)) return program;
  return Keyer(program).Run(ops, seed);
}

}  // namespace weft
