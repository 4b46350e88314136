#include "weft/framework/training/optimizer.h"

#include <cmath>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "weft/platform/error.h"

namespace weft {
namespace {

// Keeps a norm of zero from dividing by zero, as in PyTorch.
constexpr double kClipEpsilon = 1e-6;

struct Update {
  DataType dtype() const { return parameter.initial.dtype(); }

  Persistent parameter;
  std::string gradient;
};

void CheckNotNegative(std::string_view name, double value) {
  if (std::isfinite(value) && value >= 0) return;
  Fail(ErrorCode::kInvalidArgument, name, " is ", value,
       ", but must be finite and not negative");
}

std::vector<Update> FindUpdates(const Program& program,
                                const std::vector<Gradient>& gradients) {
  std::map<std::string_view, const Persistent*> waiting;
  for (const Persistent& persistent : program.persistents()) {
    waiting[persistent.name] = &persistent;
  }
  std::vector<Update> updates;
  for (const auto& [variable, gradient] : gradients) {
    const auto found = waiting.extract(variable);
    if (found.empty()) {
      Fail(ErrorCode::kInvalidArgument, "cannot update ", Quoted(variable),
           ": it is not a persistent, or is listed twice");
    }
    if (!program.Has(gradient)) {
      Fail(ErrorCode::kNotFound, "the gradient ", Quoted(gradient),
           " is not a variable of the program");
    }
    updates.push_back({*found.mapped(), gradient});
  }
  return updates;
}

// Appends an op that writes a new variable, and returns that variable's name.
std::string Append(Program& program, std::string_view name, std::string type,
                   std::vector<std::string> inputs, Attributes attributes = {},
                   std::optional<int> device = {}) {
  std::string output = program.UnusedName(name);
  program.AddOp({std::move(type),
                 std::move(inputs),
                 {output},
                 std::move(attributes),
                 "optimizer",
                 device});
  return output;
}

std::string Scalar(Program& program, std::string_view name, DataType dtype,
                   double value) {
  return Append(program, name, "Constant", {},
                {{"value", Tensor::Filled({dtype, {}}, value)}});
}

std::string Cast(Program& program, const std::string& name, DataType from,
                 DataType to) {
  if (from == to) return name;
  return Append(program, StrCat(name, ".", to), "Cast", {name},
                {{"to", static_cast<int64_t>(to)}});
}

std::string JointNorm(Program& program, const std::vector<Update>& updates,
                      DataType dtype) {
  std::string total;
  for (const Update& update : updates) {
    const std::string squares =
        Cast(program,
             Append(program, update.gradient + ".squares", "ReduceSumSquare",
                    {update.gradient}, {{"keepdims", int64_t{0}}},
                    update.parameter.device),
             update.dtype(), dtype);
    total = total.empty()
                ? squares
                : Append(program, squares + ".total", "Add", {total, squares});
  }
  return Append(program, "optimizer.gradient_norm", "Sqrt", {total});
}

// Replaces each gradient g by g * min(1, limit / (norm + epsilon)).
void Clip(Program& program, std::vector<Update>& updates, double limit) {
  DataType dtype = DataType::kFloat32;
  for (const Update& update : updates) {
    if (update.dtype() == DataType::kFloat64) dtype = DataType::kFloat64;
  }
  constexpr std::string_view kName = "optimizer.clip";
  const std::string norm =
      Append(program, kName, "Add",
             {JointNorm(program, updates, dtype),
              Scalar(program, kName, dtype, kClipEpsilon)});
  const std::string ratio = Append(
      program, kName, "Div", {Scalar(program, kName, dtype, limit), norm});
  const std::string factor =
      Append(program, kName, "Min", {ratio, Scalar(program, kName, dtype, 1)});
  for (Update& update : updates) {
    update.gradient =
        Append(program, update.gradient + ".clipped", "Mul",
               {update.gradient, Cast(program, factor, dtype, update.dtype())},
               {}, update.parameter.device);
  }
}

std::string AddState(Program& program, std::string_view name, TensorType type,
                     std::optional<int> device) {
  std::string unused = program.UnusedName(name);
  program.AddPersistent({unused, Tensor::Filled(std::move(type), 0),
                         Persistent::Role::kBuffer, device});
  return unused;
}

void AddUpdate(Program& program, const Update& update, const std::string& lr,
               const std::string& step, const OptimizerOptions& options) {
  const Persistent& w = update.parameter;
  Op op{.inputs = {w.name, update.gradient},
        .outputs = {w.name},
        .name = "optimizer",
        .device = w.device};
  const auto add_state = [&](std::string_view suffix) {
    op.outputs.push_back(
        AddState(program, StrCat(w.name, suffix), w.initial.type(), w.device));
    op.inputs.push_back(op.outputs.back());
  };
  const bool decoupled = options.kind == Optimizer::kAdamW;
  op.attributes.Set("weight_decay",
                    options.weight_decay.value_or(decoupled ? 0.01 : 0));
  switch (options.kind) {
    case Optimizer::kSgd:
      op.type = "weft.Sgd";
      op.inputs.push_back(lr);
      break;
    case Optimizer::kMomentum:
      op.type = "weft.Momentum";
      op.attributes.Set("momentum", options.momentum);
      add_state(".velocity");
      op.inputs.push_back(lr);
      break;
    case Optimizer::kAdam:
    case Optimizer::kAdamW:
      op.type = "weft.Adam";
      op.attributes.Set("decoupled", int64_t{decoupled ? 1 : 0});
      add_state(".adam_m");
      add_state(".adam_v");
      op.inputs.insert(op.inputs.end(), {lr, step});
      break;
  }
  program.AddOp(std::move(op));
}

}  // namespace

std::string ToString(Optimizer optimizer) {
  switch (optimizer) {
    case Optimizer::kSgd:
      return "sgd";
    case Optimizer::kMomentum:
      return "momentum";
    case Optimizer::kAdam:
      return "adam";
    case Optimizer::kAdamW:
      return "adamw";
  }
  return "unknown";
}

std::string AddOptimizer(Program& program,
                         const std::vector<Gradient>& gradients,
                         const OptimizerOptions& options) {
  CheckNotNegative("the learning rate", options.learning_rate);
  CheckNotNegative("the momentum", options.momentum);
  CheckNotNegative("the weight decay", options.weight_decay.value_or(0));
  CheckNotNegative("the clipping norm", options.clip_norm.value_or(0));
  std::vector<Update> updates = FindUpdates(program, gradients);

  std::string step =
      AddState(program, "optimizer.step", {DataType::kInt64, {}}, {});
  const std::string one = Scalar(program, "optimizer.one", DataType::kInt64, 1);
  program.AddOp({"Add", {step, one}, {step}, {}, "optimizer"});

  if (options.clip_norm && !updates.empty()) {
    Clip(program, updates, *options.clip_norm);
  }
  std::map<DataType, std::string> learning_rates;
  for (const Update& update : updates) {
    std::string& lr = learning_rates[update.dtype()];
    if (lr.empty()) {
      lr = Scalar(program, "optimizer.lr", update.dtype(),
                  options.learning_rate);
    }
    AddUpdate(program, update, lr, step, options);
  }
  return step;
}

}  // namespace weft
