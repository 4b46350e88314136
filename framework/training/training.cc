#include "weft/framework/training/training.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "weft/framework/core/dataflow.h"
#include "weft/framework/training/gradients.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

// Makes the loss the program's only output. Adds example labels to `feeds`.
void AddLoss(Training& training, const OpRegistry& ops, TensorMap& feeds,
             const TrainingOptions& options) {
  Program& program = training.program;
  if (options.loss.empty()) {
    const CrossEntropy& added = training.cross_entropy.emplace(
        AddCrossEntropy(program, ops, feeds, options.class_axis));
    training.loss = added.loss;
    training.labels = added.labels;
    feeds[added.labels] =
        Tensor::Filled({DataType::kInt64, added.label_shape}, 0);
    return;
  }
  if (!program.Has(options.loss)) {
    Fail(ErrorCode::kNotFound, "the loss ", Quoted(options.loss),
         " is not a variable of the model");
  }
  training.loss = options.loss;
  // A loss that the model keeps in a persistent is copied out, since the
  // evaluation leaves persistents alone.
  if (std::ranges::count(program.persistents(), options.loss,
                         &Persistent::name) > 0) {
    training.loss = program.UnusedName("loss");
    program.AddOp({"Identity", {options.loss}, {training.loss}});
  }
  program.ClearOutputs();
  program.AddOutput(training.loss);
}

// The same outputs, but each persistent ends as it began.
Program WithoutUpdates(const Program& program, const OpRegistry& ops,
                       const TensorMap& feeds) {
  Dataflow dataflow(program, ops, feeds, program.outputs());
  for (const Persistent& persistent : program.persistents()) {
    dataflow.Assign(persistent.name, dataflow.Initial(persistent.name));
  }
  return dataflow.ToProgram();
}

void FixThoseWithoutGradient(std::vector<Parameter>& parameters,
                             const std::vector<Gradient>& gradients) {
  std::set<std::string_view> reached;
  for (const Gradient& gradient : gradients) reached.insert(gradient.variable);
  for (Parameter& parameter : parameters) {
    if (parameter.trained && !reached.contains(parameter.name)) {
      parameter.trained = false;
      parameter.reason = "the loss does not depend on it";
    }
  }
}

// The mean loss of no rows is NaN, and an optimizer with state would still move
// the parameters. The check rides on the step counter, which every plan keeps.
void RefuseEmptyBatches(Training& training, const TensorMap& feeds) {
  const std::vector<Input>& inputs = training.program.inputs();
  if (inputs.empty()) return;
  const std::string& batch =
      training.labels.empty() ? inputs[0].name : training.labels;
  if (!feeds.contains(batch)) return;
  training.program.AddOp({.type = "weft.RequireRows",
                          .inputs = {training.step, batch},
                          .outputs = {training.step},
                          .name = "optimizer"});
}

}  // namespace

Training MakeTraining(const Program& model, const OpRegistry& ops,
                      const TensorMap& example_feeds,
                      const TrainingOptions& options) {
  Training training{
      .program = model,
      .parameters = ChooseParameters(model, options.freeze, options.train)};
  TensorMap feeds = example_feeds;
  AddLoss(training, ops, feeds, options);

  Program scored = training.program;
  if (training.cross_entropy) scored.AddOutput(training.cross_entropy->scores);
  training.evaluation = WithoutUpdates(scored, ops, feeds);

  std::vector<std::string> chosen;
  for (const Parameter& parameter : training.parameters) {
    if (parameter.trained) chosen.push_back(parameter.name);
  }
  const std::vector<Gradient> gradients =
      AddGradients(training.program, ops, feeds, training.loss, chosen);
  if (gradients.empty()) {
    Fail(ErrorCode::kInvalidArgument, "nothing to train: ",
         chosen.empty() ? "the model has no parameter that is not fixed"
                        : "the loss depends on none of the parameters");
  }
  FixThoseWithoutGradient(training.parameters, gradients);
  training.step = AddOptimizer(training.program, gradients, options.optimizer);
  RefuseEmptyBatches(training, feeds);
  return training;
}

}  // namespace weft
