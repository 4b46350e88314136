#include "weft/framework/executor_setup.h"

#include <utility>
#include <vector>

#include "weft/framework/core/random_state.h"
#include "weft/platform/backends.h"
#include "weft/platform/limits.h"

namespace weft {
namespace {

std::vector<Place> DevicesOf(const ExecutorOptions& options) {
  if (!options.devices.empty()) return options.devices;
  // By default, each process on a host would take all of its GPUs.
  if (GroupOf(options) != nullptr) {
    Fail(ErrorCode::kInvalidArgument,
         "with several processes, each must name its devices");
  }
  return DefaultPlaces();
}

// Those that must be the same in all processes.
details::Fingerprint SharedSettings(const ExecutorOptions& options) {
  details::Fingerprint settings;
  settings.Add(options.reduce == ReduceStrategy::kReduce
                   ? "the reduce strategy"
                   : "the all_reduce strategy");
  settings.Add(StrCat("buckets of ", options.bucket_bytes, " bytes"));
  settings.Add(StrCat("the compression ", options.compression));
  settings.Add(options.tf32 ? "TF32" : "no TF32");
  settings.Add(options.communicator ? "a communicator of its own"
                                    : "weft's communicator");
  if (options.split) {
    settings.Add("a list of feeds to split");
    for (const auto& [name, axis] : *options.split) {
      settings.Add(StrCat(Quoted(name), " split on axis ", axis));
    }
  }
  return settings;
}

}  // namespace

ProcessGroup* GroupOf(const ExecutorOptions& options) {
  ProcessGroup* group = options.processes.get();
  return group != nullptr && group->size() > 1 ? group : nullptr;
}

std::optional<details::Peers> MeetPeers(const Program& program,
                                        const ExecutorOptions& options) {
  if (GroupOf(options) == nullptr) return {};
  return details::Peers(*options.processes, program, SharedSettings(options),
                        DevicesOf(options), options.timeout);
}

Program Completed(Program program, const ExecutorOptions& options) {
  program = WithRandomState(std::move(program), options.ops);
  if (GroupOf(options) == nullptr) return program;
  return details::WithResiduals(std::move(program), options.compression);
}

std::unique_ptr<details::CompressedGradients> CompressedOf(
    const Program& program, const ExecutorOptions& options) {
  if (GroupOf(options) == nullptr ||
      options.compression.kind == Compression::Kind::kNone) {
    return nullptr;
  }
  if (options.communicator) {
    Fail(ErrorCode::kInvalidArgument,
         "weft cannot compress what the communicator ",
         Quoted(options.communicator->name()), " sends");
  }
  return std::make_unique<details::CompressedGradients>(
      program, options.compression, *options.processes);
}

details::PlanOptions PlanOptionsOf(
    const ExecutorOptions& options, const std::optional<details::Peers>& peers,
    const details::CompressedGradients* compressed) {
  return {
      .topology =
          peers ? peers->topology() : details::Topology{DevicesOf(options)},
      .own_updates = options.reduce == ReduceStrategy::kReduce,
      .split = options.split,
      .bucket_bytes = options.bucket_bytes,
      .gradients = compressed ? compressed->gradients()
                              : std::vector<details::DenseGradient>(),
  };
}

void CheckTimeout(std::chrono::duration<double> timeout) {
  if (!(timeout.count() > 0)) {
    Fail(ErrorCode::kInvalidArgument, "the timeout must be positive, not ",
         timeout.count());
  }
}

ExecutorOptions Checked(ExecutorOptions options, const Program& program) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    Fail(ErrorCode::kInvalidArgument, "threads must be from 0 to ", kMaxThreads,
         ", not ", options.threads);
  }
  CheckTimeout(options.timeout);
  CheckCompression(options.compression);
  options.ops.CheckKnows(program);
  if (options.threads == 0) options.threads = AvailableCores();
  return options;
}

}  // namespace weft
