#include "weft/tools/cli/model_file.h"

#include <cstdint>
#include <exception>
#include <filesystem>
#include <map>
#include <new>
#include <system_error>
#include <vector>

#include "weft/framework/io/tensor_files.h"
#include "weft/framework/training/fixed_batch.h"
#include "weft/framework/training/modes.h"
#include "weft/platform/error.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/flags.h"
#include "weft/tools/cli/names.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

bool SavesOnnx() { return HasExtension(FLAGS_out, ".onnx"); }

void CheckSparesTheModel(const Job& job) {
  std::error_code missing;
  if (!fs::equivalent(FLAGS_out, job.model_path, missing)) return;
  if (!Given("checkpoint") && OpsInTrainingMode(job.model).empty()) return;
  Fail(ErrorCode::kInvalidArgument, "--out ", Quoted(FLAGS_out),
       " would overwrite the model, ",
       Given("checkpoint") ? "which --resume needs as it is"
                           : "and lose its ops in training mode",
       "; choose another name");
}

// The axes of the inputs that the file fixes and the job has freed.
struct FreedBatch {
  std::map<std::string, int> axes;
  int64_t size = 0;  // In the file.
  std::string name;  // In the job.
};

FreedBatch FindFreedBatch(const Program& before, const Program& after) {
  FreedBatch freed;
  for (size_t i = 0; i < before.inputs().size(); ++i) {
    const Input& input = before.inputs()[i];
    for (int axis = 0; axis < std::ssize(input.dims); ++axis) {
      const Dim& now = after.inputs()[i].dims[axis];
      if (now == input.dims[axis]) continue;
      freed.axes[input.name] = axis;
      freed.size = input.dims[axis].size.value();
      freed.name = now.name;
    }
  }
  return freed;
}

TensorMap FeedsOfModel(const Job& job, int64_t count) {
  std::vector<int64_t> rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = i % job.data.rows();
  TensorMap feeds;
  job.data.Gather(rows, feeds);
  std::erase_if(feeds,
                [&](const auto& feed) { return !job.model.Has(feed.first); });
  return feeds;
}

// Throws unless all outputs take any size. Training looked only at the loss.
OnnxModel::FreeAxes AxesToFree(const Job& job, const Program& original) {
  const FreedBatch freed = FindFreedBatch(original, job.model);
  if (freed.axes.empty()) return {};
  const std::vector<std::string>& outputs = original.outputs();
  const FixedBatch batch{.feeds = FeedsOfModel(job, freed.size),
                         .axes = freed.axes,
                         .results = outputs};
  if (const auto baked = FindBakedBatch(original, job.executor.ops, batch)) {
    Fail(ErrorCode::kInvalidArgument, *baked, " depends on it");
  }

  OnnxModel::FreeAxes axes;
  for (const auto& [input, axis] : freed.axes) axes[input][axis] = freed.name;
  const std::vector<TensorType> fixed =
      InferTypes(job.model, job, batch.feeds, outputs);
  const std::vector<TensorType> larger =
      InferTypes(job.model, job, FeedsOfModel(job, freed.size + 1), outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (int axis = 0; axis < fixed[i].rank(); ++axis) {
      const int64_t size = fixed[i].shape[axis];
      if (size == larger[i].shape.at(axis)) continue;
      axes[outputs[i]][axis] = size == freed.size ? freed.name : "";
    }
  }
  return axes;
}

// "a.safetensors" for "a.onnx", or if that exists "a.2.safetensors", and so on.
std::string UnusedSafetensorsPath(const std::string& onnx_path) {
  const std::string stem = onnx_path.substr(0, onnx_path.rfind('.'));
  std::string path = stem + ".safetensors";
  std::error_code ignored;
  for (int number = 2; fs::exists(path, ignored); ++number) {
    path = StrCat(stem, '.', number, ".safetensors");
  }
  return path;
}

[[noreturn]] void SaveInstead(const TensorMap& values,
                              const std::string& failure) {
  const std::string path = UnusedSafetensorsPath(FLAGS_out);
  try {
    SaveSafetensors(path, values);
  } catch (const std::exception& error) {
    Fail(ErrorCode::kFailed, failure,
         "; saving the weights alone failed too: ", error.what());
  }
  Fail(ErrorCode::kFailed, failure, "; the trained weights are in ",
       Quoted(path), " instead");
}

}  // namespace

std::optional<OnnxModel> ReadOnnxToKeep(const std::string& path,
                                        const OpRegistry& ops) {
  if (!HasExtension(path, ".onnx") || (!SavesOnnx() && !Given("checkpoint")))
    return std::nullopt;
  return OnnxModel(path, ops, /*with_checksum=*/Given("checkpoint"));
}

ModelFile::ModelFile(const Job& job) {
  CheckSparesTheModel(job);
  if (!SavesOnnx()) return;
  if (!job.onnx) {
    RefuseValue("out", "a .safetensors file for a .weft model", FLAGS_out);
  }
  onnx_ = job.onnx;
  if (const size_t size = onnx_->SavedBytes(); size > OnnxModel::kMaxBytes) {
    Fail(ErrorCode::kUnsupported, "--out: the model takes ", Bytes(size),
         ", and one ONNX file holds less than 2 GiB; give a .safetensors file");
  }
  try {
    free_axes_ = AxesToFree(job, onnx_->program());
  } catch (const Error& error) {
    Warn(StrCat(Quoted(FLAGS_out),
                " will keep the fixed batch size: ", error.what()));
  }
}

void ModelFile::Save(const TensorMap& values) const {
  if (!onnx_) {
    SaveSafetensors(FLAGS_out, values);
    return;
  }
  try {
    onnx_->Save(FLAGS_out, values, free_axes_);
  } catch (const Error& error) {
    SaveInstead(values, error.what());
  } catch (const std::bad_alloc&) {
    SaveInstead(values, StrCat("no memory to write ", Quoted(FLAGS_out)));
  }
}

}  // namespace weft::cli
