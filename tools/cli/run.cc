// `weft run`.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/framework/io/tensor_files.h"
#include "weft/tools/cli/batch_size.h"
#include "weft/tools/cli/command.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/job.h"
#include "weft/tools/cli/json.h"
#include "weft/tools/cli/names.h"
#include "weft/tools/cli/options.h"
#include "weft/tools/cli/processes.h"
#include "weft/tools/cli/signals.h"

namespace weft::cli {
namespace {

constexpr size_t kShownValues = 6;

std::vector<Tensor> Dense(std::vector<Tensor> results) {
  for (Tensor& result : results) result = result.ToDense();
  return results;
}

// A fetch over all rows, put together from batches.
class Joined {
 public:
  Joined(TensorType type, int axis, int64_t rows) : axis_(axis) {
    type.shape[axis] = rows;
    whole_ = Tensor(type);
  }

  // Takes the first `rows` rows of `part`; any others are padding.
  void Put(const Tensor& part, int64_t first_row, int64_t rows) {
    if (part.size() == 0) return;
    const int64_t outer = NumElements(std::span(part.shape()).first(axis_));
    const size_t part_bytes = part.bytes() / outer;
    const size_t row_bytes = part_bytes / part.shape()[axis_];
    auto* to = static_cast<std::byte*>(whole_.data()) + first_row * row_bytes;
    const auto* from = static_cast<const std::byte*>(part.data());
    for (int64_t i = 0; i < outer; ++i) {
      std::memcpy(to + i * (whole_.bytes() / outer), from + i * part_bytes,
                  rows * row_bytes);
    }
  }

  bool Fits(const Tensor& part, int64_t rows) const {
    TensorType expected = whole_.type();
    expected.shape[axis_] = rows;
    return part.type() == expected;
  }

  const Tensor& whole() const { return whole_; }

 private:
  int axis_;
  Tensor whole_;
};

[[noreturn]] void RefuseToJoin(const Job& job, const std::string& name,
                               const TensorType& type,
                               std::string_view axes = "no axis") {
  Fail(ErrorCode::kInvalidArgument, "cannot join the batches of ", Quoted(name),
       ", which is ", type, " and has ", axes,
       " of rows; leave it out with --fetch, or ",
       job.in_pieces ? AdviceOnFreeBatch(job) : "drop --batch");
}

// A fetch's rows are on the one axis that grows with the batch.
std::vector<int> AxesThatGrow(const Job& job,
                              const std::vector<std::string>& names,
                              const std::vector<TensorType>& types) {
  const auto others =
      InferTypes(job.model, job, job.data.Slice(0, job.batch + 1), names);
  std::vector<int> axes;
  for (size_t i = 0; i < names.size(); ++i) {
    Shape shape = types[i].shape;
    const auto rows = std::ranges::mismatch(shape, others[i].shape).in1;
    if (rows == shape.end() || *rows != job.batch) {
      RefuseToJoin(job, names[i], types[i]);
    }
    ++*rows;
    if (shape != others[i].shape) {
      RefuseToJoin(job, names[i], types[i], "no single axis");
    }
    axes.push_back(static_cast<int>(rows - shape.begin()));
  }
  return axes;
}

// They are where they can be followed to, or else on a leading axis of the
// size.
std::vector<int> AxesOfFixedSize(const Job& job,
                                 const std::vector<std::string>& names,
                                 const std::vector<TensorType>& types) {
  const std::vector<std::optional<int>> followed =
      IndependentRowAxes(job.model, job.executor.ops, FixedBatchOf(job, names));
  std::vector<int> axes;
  for (size_t i = 0; i < names.size(); ++i) {
    const int axis = axes.emplace_back(followed[i].value_or(0));
    if (types[i].rank() == 0 || types[i].shape[axis] != job.batch) {
      RefuseToJoin(job, names[i], types[i]);
    }
  }
  return axes;
}

std::vector<Tensor> RunInBatches(const Job& job, ParallelExecutor& executor,
                                 const std::vector<std::string>& names) {
  const auto types = InferTypes(job.model, job, job.FirstBatch(), names);
  const std::vector<int> axes =
      (job.axes.dim().size ? AxesOfFixedSize : AxesThatGrow)(job, names, types);
  std::vector<Joined> joined;
  for (size_t i = 0; i < names.size(); ++i) {
    joined.emplace_back(types[i], axes[i], job.data.rows());
  }
  for (int64_t begin = 0; begin < job.data.rows(); begin += job.batch) {
    ThrowIfInterrupted();
    const int64_t rows = std::min(job.batch, job.data.rows() - begin);
    const std::vector<Tensor> parts =
        Dense(executor.Run(job.LocalBatchAt(executor, begin, rows), names));
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!joined[i].Fits(parts[i], job.in_pieces ? job.batch : rows)) {
        RefuseToJoin(job, names[i], parts[i].type());
      }
      joined[i].Put(parts[i], begin, rows);
    }
  }
  std::vector<Tensor> results;
  results.reserve(joined.size());
  for (const Joined& each : joined) results.push_back(each.whole());
  return results;
}

// As in NumPy, one NaN makes each figure NaN. So does having no elements.
struct Summary {
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = min;
  double mean = min;
  std::vector<double> first;
};

Summary Summarize(const Tensor& tensor) {
  return DispatchAll(tensor.dtype(), [&]<typename T>(T) {
    const std::span<const T> values = tensor.elements<T>();
    Summary summary;
    summary.first.assign(
        values.begin(), values.begin() + std::min(values.size(), kShownValues));
    const auto is_nan = [](T value) {
      return std::isnan(static_cast<double>(value));
    };
    if (values.empty() || std::ranges::any_of(values, is_nan)) return summary;
    const auto [min, max] = std::minmax_element(values.begin(), values.end());
    double sum = 0;
    for (const T value : values) sum += static_cast<double>(value);
    summary.min = static_cast<double>(*min);
    summary.max = static_cast<double>(*max);
    summary.mean = sum / static_cast<double>(values.size());
    return summary;
  });
}

void Report(const std::vector<std::string>& names,
            const std::vector<Tensor>& results) {
  const auto show = [](double value) { return Significant(value, 6); };
  std::vector<Json> fetches;
  std::vector<std::vector<std::string>> rows = {
      {"fetch", "type", "min", "max", "mean", "values"}};
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor& tensor = results[i];
    const Summary summary = Summarize(tensor);
    fetches.push_back(Json::Object({{"name", names[i]},
                                    {"dtype", ToString(tensor.dtype())},
                                    {"shape", Json::List(tensor.shape())},
                                    {"min", summary.min},
                                    {"max", summary.max},
                                    {"mean", summary.mean},
                                    {"first", Json::List(summary.first)}}));
    std::vector<std::string> values(summary.first.size());
    std::ranges::transform(summary.first, values.begin(), show);
    if (tensor.size() > std::ssize(values)) values.emplace_back("...");
    rows.push_back({Escaped(names[i]), ToString(tensor.type()),
                    show(summary.min), show(summary.max), show(summary.mean),
                    Join(values, " ")});
  }
  if (FLAGS_json) {
    PrintJson({{"fetches", Json::List(fetches)}});
  } else {
    Print(Table("llrrrl", rows));
  }
}

void Run(const std::string& model_path) {
  if (Given("out")) {
    if (!HasExtension(FLAGS_out, ".safetensors")) {
      RefuseValue("out", "a .safetensors file", FLAGS_out);
    }
    CheckOutput("out", FLAGS_out);
  }
  const Job job = LoadJob(model_path, Purpose::kRun);
  const std::vector<std::string>& names =
      job.fetches.empty() ? job.model.outputs() : job.fetches;
  if (names.empty()) {
    Fail(ErrorCode::kInvalidArgument,
         "the model has no output; declare one, or name a variable with "
         "--fetch");
  }
  Scope scope;
  ParallelExecutor executor(job.model, scope, job.executor);
  PlanJob(job);

  ThrowIfInterrupted();
  const std::vector<Tensor> results =
      job.batch != job.data.rows()
          ? RunInBatches(job, executor, names)
          : Dense(
                executor.Run(job.LocalBatchAt(executor, 0, job.batch), names));
  ThrowIfInterrupted();
  if (!IsLeader()) return;
  if (Given("out")) {
    TensorMap named;
    for (size_t i = 0; i < names.size(); ++i) named[names[i]] = results[i];
    SaveSafetensors(FLAGS_out, named);
  }
  Report(names, results);
}

}  // namespace

Command RunCommand() {
  return {
      .name = "run",
      .summary = "Runs a model, and prints a summary of each fetch",
      .takes_model = true,
      .flags = Concat(
          {FeedFlags(),
           {{"fetch", "NAME,..."},
            {"batch", "N",
             "Runs this many rows at a time, and joins the fetches (default: "
             "all)"},
            {"inference"},
            {"out", "FILE.safetensors", "Saves the fetches by name"},
            {"json"}},
           ExecutorFlags()}),
      .example =
          "weft run model.onnx --feed x.npy --devices cpu:0-1 --out "
          "y.safetensors",
      .run = Run};
}

}  // namespace weft::cli
