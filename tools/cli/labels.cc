#include "weft/tools/cli/labels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/framework/io/raw_tensor.h"
#include "weft/platform/error.h"
#include "weft/tools/cli/feeds.h"
#include "weft/tools/cli/random_feeds.h"

namespace weft::cli {
namespace {

// The labels that a whole Dataset calls for.
struct Expected {
  Column ColumnOf(Tensor stored) const {
    return {loss.labels, std::move(stored), loss.label_type.dtype, batch_axis};
  }

  const Criterion& loss;
  Shape output;  // For all the rows.
  Shape shape = {};
  std::optional<int> batch_axis = {};
  int64_t classes = 0;  // For a cross-entropy.
};

Expected ExpectedLabels(const Dataset& data, const Job& job) {
  const Training& training = job.training.value();
  const Criterion& loss = training.criterion.value();
  const int64_t rows = job.BatchOf(data);
  const TensorType scores =
      InferTypes(training.evaluation, job, data.Slice(0, rows),
                 {training.evaluation.outputs()[1]})[0];
  Expected expected{.loss = loss, .output = scores.shape};
  expected.shape = scores.shape;
  if (loss.class_axis) {
    expected.classes = scores.shape[*loss.class_axis];
    expected.shape.erase(expected.shape.begin() + *loss.class_axis);
  }
  if (!data.batched()) return expected;

  const Input& input =
      *std::ranges::find(training.program.inputs(), loss.labels, &Input::name);
  const auto axis = job.axes.Of(input).value_or(static_cast<int>(
      std::ranges::find(expected.shape, rows) - expected.shape.begin()));
  if (axis >= std::ssize(expected.shape) || expected.shape[axis] != rows) {
    const std::string& hint = job.axes.hint();
    Fail(ErrorCode::kUnsupported, "for a batch of ", rows, " the output is ",
         scores, ", which has no axis of rows",
         loss.class_axis
             ? StrCat(" beside its classes on axis ", *loss.class_axis,
                      hint.empty() ? "; see --class_axis" : hint)
             : hint);
  }
  expected.shape[axis] = data.rows();
  expected
      .output[loss.class_axis && axis >= *loss.class_axis ? axis + 1 : axis] =
      data.rows();
  expected.batch_axis = axis;
  return expected;
}

bool Matches(const Shape& stored, const Shape& wanted) {
  return Conform(stored, {wanted.begin(), wanted.end()}).has_value();
}

// To end a message with, if labels of this shape would suit other flags.
std::string Hint(const Shape& stored, const Expected& expected) {
  const bool has_classes = expected.loss.class_axis.has_value();
  if (has_classes && Matches(stored, expected.output)) {
    return "; cross_entropy takes one class for each position, and --loss mse "
           "or bce a target for each score";
  }
  if (const std::optional<int> axis = expected.batch_axis) {
    std::vector<Dim> dims(expected.shape.begin(), expected.shape.end());
    dims[*axis] = "";
    if (const std::optional<Shape> shape = Conform(stored, dims)) {
      return StrCat("; it has ", (*shape)[*axis], " rows, and the feeds have ",
                    expected.shape[*axis]);
    }
  }
  // Axis 0 is tried last, since it is mostly the rows.
  for (size_t axis = expected.output.size(); axis-- > 0;) {
    Shape positions = expected.output;
    positions.erase(positions.begin() + axis);
    if (expected.output[axis] < 2 || !Matches(stored, positions)) continue;
    return StrCat("; if the classes are on axis ", axis, ", use ",
                  has_classes ? "" : "--loss cross_entropy ", "--class_axis ",
                  axis);
  }
  return {};
}

// In the expected shape. Nothing is copied, unless rows are left off.
Tensor Conformed(const Tensor& stored, const Expected& expected,
                 bool allow_extra_rows) {
  std::vector<Dim> dims(expected.shape.begin(), expected.shape.end());
  if (allow_extra_rows && expected.batch_axis) dims[*expected.batch_axis] = "";
  const std::optional<Shape> shape = Conform(stored.shape(), dims);
  if (!shape || NumElements(*shape) < NumElements(expected.shape)) {
    Fail(ErrorCode::kInvalidArgument, "it holds ", stored.type(),
         ", but the feeds and the output call for labels of shape ",
         ToString(expected.shape), Hint(stored.shape(), expected));
  }
  if (*shape == expected.shape) return stored.Reshaped(*shape);
  Dataset labels;
  labels.Add(expected.ColumnOf(stored.Reshaped(*shape)));
  return labels.Slice(0, expected.shape[expected.batch_axis.value()])
      .at(expected.loss.labels);
}

// What is wrong with a label, to follow "but"; empty if nothing is.
std::string Objection(double label, const Expected& expected) {
  switch (expected.loss.kind) {
    case Loss::kCrossEntropy:
      if (label == kIgnoredLabel) return {};
      if (label >= 0 && label < static_cast<double>(expected.classes))
        return {};
      return StrCat("the model's classes are 0 to ", expected.classes - 1,
                    ", and ", kIgnoredLabel, " is ignored");
    case Loss::kBce:
      return label >= 0 && label <= 1 ? "" : "bce's targets are from 0 to 1";
    case Loss::kMse:
      return std::isfinite(label) ? "" : "a target must be finite";
  }
  return {};
}

// A mapped file may exceed memory, so only its first labels are looked at
// before training starts. A bad class further on fails the step that has it.
void CheckValues(const Tensor& tensor, const Expected& expected) {
  const size_t bytes = std::min(tensor.bytes(), io::kLargestScan);
  int64_t ignored = 0;
  DispatchAll(tensor.dtype(), [&]<typename T>(T) {
    for (size_t i = 0; i < bytes / sizeof(T); ++i) {
      std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> stored;
      std::memcpy(&stored,
                  static_cast<const char*>(tensor.data()) + i * sizeof(T),
                  sizeof(T));
      const auto label = static_cast<double>(static_cast<T>(stored));
      if (label == kIgnoredLabel) ++ignored;
      const std::string objection = Objection(label, expected);
      if (objection.empty()) continue;
      Fail(ErrorCode::kInvalidArgument, "element ", i, " is ", +stored,
           ", but ", objection);
    }
  });
  if (expected.loss.class_axis && ignored == tensor.size()) {
    Fail(ErrorCode::kInvalidArgument, "every label is ", kIgnoredLabel,
         ", which is ignored");
  }
}

}  // namespace

void AddLabels(Dataset& data, std::string_view flag, const std::string& spec,
               const Job& job, bool allow_extra_rows) {
  const Expected expected = ExpectedLabels(data, job);
  const std::string source = StrCat("--", flag, ' ', Quoted(spec));
  const auto [stored, mapping] = io::ReadRawTensor(spec);
  try {
    const Tensor labels = Conformed(stored, expected, allow_extra_rows);
    Column column = expected.ColumnOf(labels);
    if (labels.data() == stored.data()) column.mapping = mapping;
    column.source = source;
    data.Add(std::move(column));
    CheckValues(labels, expected);
  } catch (...) {
    RethrowWithContext(source);
  }
}

// Floats lie in [0, 1), which suits both mse and bce.
void AddRandomLabels(Dataset& data, const Job& job, uint64_t seed) {
  const Expected expected = ExpectedLabels(data, job);
  data.Add(expected.ColumnOf(
      RandomValues({expected.loss.label_type.dtype, expected.shape},
                   std::max<int64_t>(expected.classes, 1), ~seed)));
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
