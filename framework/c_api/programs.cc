#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "weft/framework/c_api/boundary.h"
#include "weft/framework/io/model.h"
#include "weft/framework/io/text_format.h"
#include "weft/framework/training/training.h"
#include "weft/operators/builtin_ops.h"

namespace weft::c_api {
namespace {

// Of the options in the first release.
constexpr size_t kFirstSize =
    offsetof(weft_training_options, learning_rate) + sizeof(double);

Optimizer OptimizerNamed(std::string_view name) {
  for (const Optimizer kind : {Optimizer::kSgd, Optimizer::kMomentum,
                               Optimizer::kAdam, Optimizer::kAdamW}) {
    if (ToString(kind) == name) return kind;
  }
  Fail(ErrorCode::kInvalidArgument,
       "the optimizer must be sgd, momentum, adam or adamw, not ",
       Quoted(name));
}

TrainingOptions Converted(const weft_training_options& from) {
  TrainingOptions options;
  if (from.loss) options.loss = from.loss;
  if (from.optimizer) options.optimizer.kind = OptimizerNamed(from.optimizer);
  if (from.learning_rate != 0)
    options.optimizer.learning_rate = from.learning_rate;
  return options;
}

}  // namespace

extern "C" {

weft_status weft_program_load(const char* path, weft_program** program) {
  return Guard([&] {
    weft_program*& result = Result(program);
    result =
        new weft_program{LoadProgram(Required(path, "the path"), BuiltinOps())};
  });
}

weft_status weft_program_parse(const char* text, weft_program** program) {
  return Guard([&] {
    weft_program*& result = Result(program);
    result = new weft_program{ParseProgram(Required(text, "the text"))};
  });
}

const char* weft_program_input(const weft_program* program, size_t index) {
  if (!program || index >= program->value.inputs().size()) return nullptr;
  return program->value.inputs()[index].name.c_str();
}

const char* weft_program_output(const weft_program* program, size_t index) {
  if (!program || index >= program->value.outputs().size()) return nullptr;
  return program->value.outputs()[index].c_str();
}

const char* weft_program_persistent(const weft_program* program, size_t index) {
  if (!program || index >= program->value.persistents().size()) return nullptr;
  return program->value.persistents()[index].name.c_str();
}

weft_status weft_program_make_training(const weft_program* model,
                                       const weft_feed* examples,
                                       size_t num_examples,
                                       const weft_training_options* options,
                                       weft_program** training,
                                       weft_program** evaluation) {
  return Guard([&] {
    if (evaluation) *evaluation = nullptr;
    weft_program*& result = Result(training);
    Training made = MakeTraining(Required(model, "the model")->value,
                                 BuiltinOps(), FeedsOf(examples, num_examples),
                                 Converted(OptionsOf(options, kFirstSize)));
    auto step = std::make_unique<weft_program>(std::move(made.program));
    if (evaluation) *evaluation = new weft_program{std::move(made.evaluation)};
    result = step.release();
  });
}

void weft_program_free(weft_program* program) { delete program; }

}  // extern "C"
}  // namespace weft::c_api
