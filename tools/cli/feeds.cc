#include "weft/tools/cli/feeds.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/framework/io/raw_tensor.h"
#include "weft/platform/error.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/flags.h"
#include "weft/tools/cli/names.h"

namespace weft::cli {
namespace {

bool IsInput(const Program& model, std::string_view name) {
  return std::ranges::count(model.inputs(), name, &Input::name) > 0;
}

// A comma that no "NAME=" follows belongs to the name of a file.
std::vector<std::string> SplitAssignments(std::string_view flag,
                                          const std::string& list,
                                          const Program& model) {
  std::vector<std::string> items;
  for (const std::string& piece : SplitNames(flag, list, model)) {
    if (items.empty() || piece.find('=') != std::string::npos) {
      items.push_back(piece);
    } else {
      items.back() += StrCat(',', piece);
    }
  }
  return items;
}

std::pair<std::string, std::string> ParseAssignment(std::string_view flag,
                                                    const std::string& item,
                                                    const Program& model) {
  const size_t first = item.find('=');
  for (size_t equals = first; equals != std::string::npos;
       equals = item.find('=', equals + 1)) {
    const std::string name = item.substr(0, equals);
    if (IsInput(model, name)) return {name, item.substr(equals + 1)};
  }
  // Unless it is a path such as "lr=0.1/x.npy".
  if (first != std::string::npos && access(item.c_str(), F_OK) != 0) {
    Fail(ErrorCode::kNotFound, "--", flag, ": there is no input ",
         Quoted(item.substr(0, first)), "; ", ListInputs(model));
  }
  if (model.inputs().size() != 1) {
    Fail(ErrorCode::kInvalidArgument, "--", flag, ": say which input ",
         Quoted(item), " is for, with NAME=; ", ListInputs(model));
  }
  return {model.inputs()[0].name, item};
}

double ScaleOf(const Input& input, const Program& model) {
  const auto scales = ParseByInput("scale", FLAGS_scale, model);
  const auto found = scales.find(input.name);
  if (found == scales.end()) return 1;
  if (!IsFloat(input.dtype)) {
    Fail(ErrorCode::kInvalidArgument, "--scale: input ", Quoted(input.name),
         " is ", input, ", and only floats can be scaled");
  }
  const double scale = ParseNumber("scale", found->second);
  if (input.dtype == DataType::kFloat32 &&
      std::isinf(static_cast<float>(scale))) {
    Fail(ErrorCode::kInvalidArgument, "--scale: ", found->second,
         " does not fit the type of ", Quoted(input.name), ", ", input.dtype);
  }
  return scale;
}

std::string SplitHint(const Input& input) {
  const auto first_free = std::ranges::find_if(
      input.dims, [](const Dim& dim) { return !dim.size; });
  if (first_free == input.dims.begin() || first_free == input.dims.end())
    return "";
  const auto axis = first_free - input.dims.begin();
  return StrCat("; if the rows are on axis ", axis, ", use --split ",
                Escaped(input.name), ':', axis);
}

// A file may hold many batches, even if the model fixes the size of one.
Tensor Conformed(const Tensor& stored, const Input& input,
                 std::optional<int> batch_axis) {
  std::optional<Shape> shape = Conform(stored.shape(), input.dims);
  if (!shape && batch_axis) {
    std::vector<Dim> dims = input.dims;
    dims[*batch_axis] = "";
    shape = Conform(stored.shape(), dims);
  }
  if (!shape) {
    Fail(ErrorCode::kInvalidArgument, "it holds ", stored.type(),
         ", but input ", Quoted(input.name), " is ", input);
  }
  return stored.Reshaped(*std::move(shape));
}

}  // namespace

BatchAxes::BatchAxes(const Program& model, std::map<std::string, int> split)
    : axes_(std::move(split)) {
  if (axes_.empty() && !model.inputs().empty() &&
      !model.inputs()[0].dims.empty()) {
    axes_[model.inputs()[0].name] = 0;
    hint_ = SplitHint(model.inputs()[0]);
  }
  for (const Input& input : model.inputs()) {
    const auto found = axes_.find(input.name);
    if (found == axes_.end()) continue;
    if (found->second >= std::ssize(input.dims)) {
      Fail(ErrorCode::kInvalidArgument, "--split: input ", Quoted(input.name),
           " is ", input, ", and has no axis ", found->second);
    }
    if (leader_.empty()) {
      leader_ = input.name;
      dim_ = input.dims[found->second];
    }
  }
}

std::optional<int> BatchAxes::Of(const Input& input) const {
  if (axes_.contains(input.name)) return axes_.at(input.name);
  const auto found = dim_.name.empty()
                         ? std::ranges::find(input.dims, dim_)
                         : std::ranges::find(input.dims, dim_.name, &Dim::name);
  const auto axis = static_cast<int>(found - input.dims.begin());
  if (leader_.empty() || found == input.dims.end()) return std::nullopt;
  if (dim_.name.empty() && axis != 0) return std::nullopt;
  return axis;
}

bool BatchAxes::IsGuess(const Input& input) const {
  return dim_.name.empty() && !axes_.contains(input.name);
}

std::string ListInputs(const Program& model) {
  if (model.inputs().empty()) return "the model has no inputs";
  std::vector<std::string> inputs;
  for (const Input& input : model.inputs()) {
    inputs.push_back(StrCat(Quoted(input.name), ' ', input));
  }
  return StrCat("the model's inputs are ", Join(inputs));
}

std::map<std::string, std::string> ParseByInput(std::string_view flag,
                                                const std::string& list,
                                                const Program& model) {
  std::map<std::string, std::string> values;
  for (const std::string& item : SplitAssignments(flag, list, model)) {
    const auto [name, value] = ParseAssignment(flag, item, model);
    if (!values.emplace(name, value).second) {
      Fail(ErrorCode::kInvalidArgument, "--", flag, " gives ", Quoted(name),
           " twice");
    }
  }
  return values;
}

std::optional<Shape> Conform(const Shape& shape, const std::vector<Dim>& dims) {
  // fits[i][j]: whether the sizes from i on can fit the dims from j on.
  std::vector<std::vector<bool>> fits(shape.size() + 1,
                                      std::vector<bool>(dims.size() + 1));
  const auto takes = [&](size_t j, int64_t size) {
    return j < dims.size() && dims[j].size.value_or(size) == size;
  };
  const auto keeps = [&](size_t i, size_t j) {
    return i < shape.size() && takes(j, shape[i]) && fits[i + 1][j + 1];
  };
  const auto drops = [&](size_t i, size_t j) {
    return i < shape.size() && shape[i] == 1 && fits[i + 1][j];
  };
  for (size_t i = shape.size() + 1; i-- > 0;) {
    for (size_t j = dims.size() + 1; j-- > 0;) {
      fits[i][j] = (i == shape.size() && j == dims.size()) || keeps(i, j) ||
                   drops(i, j) || (takes(j, 1) && fits[i][j + 1]);
    }
  }
  if (!fits[0][0]) return std::nullopt;

  Shape result;
  for (size_t i = 0; result.size() < dims.size();) {
    if (keeps(i, result.size())) {
      result.push_back(shape[i++]);
    } else if (drops(i, result.size())) {
      ++i;
    } else {
      result.push_back(1);
    }
  }
  return result;
}

void AddFeed(Dataset& data, std::string_view flag, const std::string& spec,
             const Input& input, const Program& model, const BatchAxes& axes) {
  const std::string source = StrCat("--", flag, ' ', Quoted(spec));
  Column column{.name = input.name,
                .dtype = input.dtype,
                .batch_axis = axes.Of(input),
                .scale = ScaleOf(input, model),
                .source = source};
  const auto [stored, mapping] = io::ReadRawTensor(spec);
  column.mapping = mapping;
  try {
    column.stored = Conformed(stored, input, column.batch_axis);
    if (axes.IsGuess(input) && column.rows() != data.rows()) {
      column.batch_axis.reset();
    }
    data.Add(std::move(column));
  } catch (...) {
    RethrowWithContext(source);
  }
}

Dataset ReadFeeds(std::string_view flag, const std::string& list,
                  const Program& model, const BatchAxes& axes) {
  const auto specs = ParseByInput(flag, list, model);
  std::vector<Input> inputs = model.inputs();
  std::ranges::stable_partition(
      inputs, [&](const Input& input) { return input.name == axes.leader(); });
  Dataset data;
  for (const Input& input : inputs) {
    const auto spec = specs.find(input.name);
    if (spec == specs.end()) continue;
    AddFeed(data, flag, spec->second, input, model, axes);
  }
  return data;
}

void CheckBatchSize(std::string_view flag, const Dataset& data, int64_t batch,
                    const BatchAxes& axes) {
  const std::optional<int64_t> fixed = axes.dim().size;
  if (!fixed || !data.batched()) return;
  const std::string subject =
      StrCat("input ", Quoted(axes.leader()), " takes exactly ",
             Count(*fixed, "row"), " at a time");
  constexpr std::string_view kRemedy =
      "export the model with a free batch axis";
  if (data.rows() == 0) {
    if (*fixed == 0) return;
    Fail(ErrorCode::kInvalidArgument, subject, ", but --", flag, " has none; ",
         kRemedy);
  }
  if (*fixed == 0 || data.rows() % *fixed != 0) {
    Fail(ErrorCode::kInvalidArgument, subject, ", but --", flag, " has ",
         Count(data.rows(), "row"), "; give it a multiple of ", *fixed, ", or ",
         kRemedy, axes.hint());
  }
  if (batch != *fixed) {
    Fail(ErrorCode::kInvalidArgument, subject, ", not ", batch,
         "; use --batch ", *fixed, ", or ", kRemedy, axes.hint());
  }
}

void CheckDivisible(std::string_view flag, const Dataset& data, int64_t batch,
                    const Program& model, const BatchAxes& axes) {
  if (batch >= data.rows()) return;
  for (const Input& input : model.inputs()) {
    if (!data.HasRowsOf(input.name)) continue;
    const std::string& name = input.dims[axes.Of(input).value()].name;
    if (name.empty() || std::ranges::count(input.dims, name, &Dim::name) == 1)
      continue;
    Fail(ErrorCode::kInvalidArgument, "cannot cut --", flag,
         " into batches of ", batch, ": input ", Quoted(input.name), " is ",
         input, ", with rows on more than one axis; use --batch ", data.rows(),
         " to take them all at once");
  }
}

}  // namespace weft::cli
