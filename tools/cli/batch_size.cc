#include "weft/tools/cli/batch_size.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "weft/platform/error.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/flags.h"
#include "weft/tools/cli/names.h"

namespace weft::cli {
namespace {

std::map<std::string, int> AxesOfRows(const Job& job) {
  std::map<std::string, int> axes;
  for (const Input& input : job.model.inputs()) {
    if (job.data.HasRowsOf(input.name)) {
      axes[input.name] = job.axes.Of(input).value();
    }
  }
  return axes;
}

std::string BatchAxis(int axis) { return StrCat('{', axis, ": 'batch'}"); }

void WarnIfRowsMix(const Job& job, const FixedBatch& batch,
                   std::string_view consequence) {
  const std::optional<Op> op =
      FindRowMixing(job.model, job.executor.ops, batch);
  if (!op) return;
  Warn(StrCat(*op, " may mix rows, so ", consequence, "; to be sure, ",
              AdviceOnFreeBatch(job), job.axes.hint()));
}

void WorkInPieces(Job& job, int64_t rows, const FixedBatch& batch,
                  const std::string& cause) {
  const int64_t size = job.axes.dim().size.value();
  job.in_pieces = true;
  job.batch_limit = size;
  job.batch_note = StrCat(cause, ", so weft works in pieces of that size");
  if (rows % size == 0) return;

  const std::vector<std::optional<int>> axes =
      IndependentRowAxes(job.model, job.executor.ops, batch);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i]) continue;
    Fail(ErrorCode::kInvalidArgument, cause, ", and padding ",
         Count(rows, "row"), " could change ", Quoted(batch.results[i]),
         "; give a multiple of ", size, ", or ", AdviceOnFreeBatch(job),
         job.axes.hint());
  }
  job.batch_note += " and pads the last";
}

// The first batch norm in training mode to which one row gives a single value
// in each channel.
std::optional<Op> FindNormOfOneValue(const Job& job) {
  // Each one's input is copied, since its variable may be assigned again.
  Program probe;
  for (const Input& input : job.model.inputs()) probe.AddInput(input);
  for (const Persistent& persistent : job.model.persistents()) {
    probe.AddPersistent(persistent);
  }
  std::vector<const Op*> norms;
  for (const Op& op : job.model.ops()) {
    if (op.type == "BatchNormalization" && !op.inputs.empty() &&
        op.attributes.GetInt("training_mode", 0) != 0) {
      const std::string copy =
          job.model.UnusedName(StrCat("norm", norms.size(), ".x"));
      probe.AddOp({"Identity", {op.inputs[0]}, {copy}});
      probe.AddOutput(copy);
      norms.push_back(&op);
    }
    probe.AddOp(op);
  }
  if (norms.empty()) return std::nullopt;
  TensorMap feeds = job.data.Slice(0, 1);
  if (const auto& criterion = job.training.value().criterion) {
    feeds.erase(criterion->labels);
  }
  const std::vector<TensorType> types =
      InferTypes(probe, job, feeds, probe.outputs());
  for (size_t i = 0; i < norms.size(); ++i) {
    const int64_t channels = types[i].rank() > 1 ? types[i].shape[1] : 1;
    if (types[i].size() == channels) return *norms[i];
  }
  return std::nullopt;
}

}  // namespace

bool FitBatchSize(Job& job, int64_t rows,
                  const std::vector<std::string>& results, bool trains) {
  const int64_t size = job.axes.dim().size.value_or(0);
  if (size == 0 || rows == 0 || !job.data.HasRowsOf(job.axes.leader())) {
    return false;
  }
  const std::vector<int64_t> sizes =
      BatchSizes(rows, job.step_rows, job.batch_limit);
  const bool fits = sizes == std::vector{size};
  // Training may go on to held-out data, of any size.
  if (fits && !trains) {
    job.batch_limit = size;
    return false;
  }

  const FixedBatch batch = FixedBatchOf(job, results);
  const std::optional<Op> baked =
      FindBakedBatch(job.model, job.executor.ops, batch);
  if (!baked) {
    WarnIfRowsMix(
        job, batch,
        StrCat("the file may be right only for its batch size of ", size));
    job.model = WithFreeBatch(job.model, batch.axes);
    job.axes = BatchAxes(
        job.model, job.executor.split.value_or(std::map<std::string, int>()));
    job.batch_note = StrCat("the file fixes the batch size at ", size,
                            ", but no op depends on that, so it is now free");
    return true;
  }

  const std::string cause = StrCat(*baked, " fixes the batch size at ", size);
  if (fits) {
    job.batch_limit = size;
  } else if (trains) {
    Fail(ErrorCode::kInvalidArgument, cause,
         ", so it cannot train on a batch of ",
         Count(sizes[0] == size ? sizes[1] : sizes[0], "row"), "; ",
         AdviceOnFreeBatch(job), job.axes.hint());
  } else {
    WorkInPieces(job, rows, batch, cause);
    WarnIfRowsMix(job, batch,
                  StrCat("pieces of ", Count(size, "row"),
                         " can give another answer than all rows at once"));
  }
  return false;
}

void CheckBatchNorms(const Job& job) {
  const std::vector<int64_t> sizes =
      BatchSizes(job.data.rows(), job.step_rows, job.batch);
  if (std::ranges::count(sizes, 1) == 0) return;
  const std::optional<Op> norm = FindNormOfOneValue(job);
  if (!norm) return;

  const std::string fault = StrCat(*norm,
                                   " has only one value per channel in a batch "
                                   "of 1 row, which ruins its statistics");
  if (job.step_rows == 1) {
    Fail(ErrorCode::kInvalidArgument, fault,
         job.data.rows() == 1 ? "; --feed needs more rows"
                              : "; use a larger --batch");
  }
  if (job.batch == 1 || job.step_rows % job.batch == 1) {
    Fail(ErrorCode::kInvalidArgument, fault, ", and --accumulate ",
         FLAGS_accumulate,
         " gives each step such a batch; use a smaller "
         "--accumulate or another --batch");
  }
  if (job.steps < job.StepsPerEpoch()) return;
  Warn(StrCat(fault,
              ", and each epoch ends with such a batch; use another --batch"));
}

std::string AdviceOnFailedBatch(const Job& job, const Error& error,
                                int64_t rows) {
  if (!job.data.batched() || job.axes.dim().size) return {};
  for (const Op& op : job.model.ops()) {
    if (rows == 1 && op.type == "Squeeze" && op.inputs.size() == 1) {
      return StrCat("; ", op,
                    " drops the axis of a lone row, so give squeeze() "
                    "an axis, or use a --batch that leaves no row alone");
    }
  }
  const std::string_view message = error.what();
  if (HasExtension(job.model_path, ".weft") ||
      message.find("cannot reshape") == std::string_view::npos) {
    return {};
  }
  return StrCat(
      "; if that shape holds the example's batch size, export again with ",
      DynamicShapesArgument(job),
      " and without dynamo=False, and use x.size(0) for len(x)");
}

FixedBatch FixedBatchOf(const Job& job, std::vector<std::string> results) {
  std::vector<int64_t> rows(job.axes.dim().size.value());
  for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = i % job.data.rows();
  FixedBatch batch{.axes = AxesOfRows(job), .results = std::move(results)};
  job.data.Gather(rows, batch.feeds);
  return batch;
}

std::string DynamicShapesArgument(const Job& job) {
  const std::map<std::string, int> axes = AxesOfRows(job);
  std::vector<std::string> shapes;
  for (const Input& input : job.model.inputs()) {
    const auto axis = axes.find(input.name);
    shapes.push_back(axis == axes.end() ? "None" : BatchAxis(axis->second));
  }
  return StrCat("dynamic_shapes=[", Join(shapes), ']');
}

std::string DynamicAxesArguments(const Job& job) {
  std::vector<std::string> names;
  for (const Input& input : job.model.inputs()) {
    names.push_back(Quoted(input.name));
  }
  std::vector<std::string> axes;
  for (const auto& [name, axis] : AxesOfRows(job)) {
    axes.push_back(StrCat(Quoted(name), ": ", BatchAxis(axis)));
  }
  return StrCat("input_names=[", Join(names), "], dynamic_axes={", Join(axes),
                '}');
}

std::string AdviceOnFreeBatch(const Job& job) {
  return StrCat("export it again from an example of 2 or more rows, with ",
                DynamicShapesArgument(job), " or, for dynamo=False, ",
                DynamicAxesArguments(job));
}

}  // namespace weft::cli
