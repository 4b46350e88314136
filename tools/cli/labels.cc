#include "weft/tools/cli/labels.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "weft/framework/io/tensor_files.h"
#include "weft/platform/error.h"
#include "weft/tools/cli/feeds.h"
#include "weft/tools/cli/random_feeds.h"

namespace weft::cli {
namespace {

// The labels that a whole Dataset calls for.
struct Expected {
  std::string name;
  Shape shape;
  std::optional<int> batch_axis;
  int64_t classes = 0;
};

Expected ExpectedLabels(const Dataset& data, const Job& job) {
  const Training& training = job.training.value();
  const CrossEntropy& loss = training.cross_entropy.value();
  const int64_t rows = job.BatchOf(data);
  const TensorType scores = InferTypes(training.evaluation, job,
                                       data.Slice(0, rows), {loss.scores})[0];
  Expected expected{.name = loss.labels,
                    .shape = scores.shape,
                    .classes = scores.shape[loss.class_axis]};
  expected.shape.erase(expected.shape.begin() + loss.class_axis);
  if (!data.batched()) return expected;

  const Input& input =
      *std::ranges::find(training.program.inputs(), loss.labels, &Input::name);
  const auto axis = job.axes.Of(input).value_or(static_cast<int>(
      std::ranges::find(expected.shape, rows) - expected.shape.begin()));
  if (axis >= std::ssize(expected.shape) || expected.shape[axis] != rows) {
    Fail(ErrorCode::kUnsupported, "for a batch of ", rows, " the output is ",
         scores, ", which has no axis of rows beside its classes on axis ",
         loss.class_axis,
         job.axes.hint().empty() ? "; see --class_axis" : job.axes.hint());
  }
  expected.shape[axis] = data.rows();
  expected.batch_axis = axis;
  return expected;
}

// As int64, in the expected shape.
Tensor Conformed(const Tensor& stored, const Expected& expected,
                 bool allow_extra_rows) {
  std::vector<Dim> dims(expected.shape.begin(), expected.shape.end());
  if (allow_extra_rows && expected.batch_axis) dims[*expected.batch_axis] = "";
  const std::optional<Shape> shape = Conform(stored.shape(), dims);
  if (!shape || NumElements(*shape) < NumElements(expected.shape)) {
    Fail(ErrorCode::kInvalidArgument, "it holds ", stored.type(),
         ", but the feeds and the output call for labels of shape ",
         ToString(expected.shape));
  }
  Dataset labels;
  labels.Add({expected.name, stored.Reshaped(*shape), DataType::kInt64,
              expected.batch_axis});
  const int64_t rows =
      expected.batch_axis ? expected.shape[*expected.batch_axis] : 1;
  return labels.Slice(0, rows).at(expected.name);
}

void CheckClasses(const Tensor& tensor, int64_t classes) {
  const std::span<const int64_t> labels = tensor.elements<int64_t>();
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] != kIgnoredLabel && (labels[i] < 0 || labels[i] >= classes)) {
      Fail(ErrorCode::kInvalidArgument, "element ", i, " is ", labels[i],
           ", but the model's classes are 0 to ", classes - 1, ", and ",
           kIgnoredLabel, " is ignored");
    }
  }
  if (std::ranges::count(labels, kIgnoredLabel) == std::ssize(labels)) {
    Fail(ErrorCode::kInvalidArgument, "every label is ", kIgnoredLabel,
         ", which is ignored");
  }
}

}  // namespace

void AddLabels(Dataset& data, std::string_view flag, const std::string& spec,
               const Job& job, bool allow_extra_rows) {
  const Expected expected = ExpectedLabels(data, job);
  const Tensor stored = ReadTensor(spec);
  try {
    const Tensor labels = Conformed(stored, expected, allow_extra_rows);
    CheckClasses(labels, expected.classes);
    data.Add({expected.name, labels, DataType::kInt64, expected.batch_axis});
  } catch (...) {
    RethrowWithContext(StrCat("--", flag, ' ', Quoted(spec)));
  }
}

void AddRandomLabels(Dataset& data, const Job& job, uint64_t seed) {
  const Expected expected = ExpectedLabels(data, job);
  data.Add({expected.name,
            RandomValues({DataType::kInt64, expected.shape}, expected.classes,
                         ~seed),
            DataType::kInt64, expected.batch_axis});
}

void AddOwnTargets(Dataset& data, std::string_view flag,
                   const std::string& spec, const Job& job) {
  std::vector<Input> unfed = job.model.inputs();
  std::erase_if(unfed,
                [&](const Input& input) { return data.Has(input.name); });
  if (unfed.size() != 1) {
    Fail(ErrorCode::kInvalidArgument, "with the model's own loss, --", flag,
         " goes to the one input that has no feed, but ", unfed.size(),
         " have none");
  }
  AddFeed(data, flag, spec, unfed[0], job.model, job.axes);
}

}  // namespace weft::cli
