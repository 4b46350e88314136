#include "weft/framework/parallel_executor.h"

#include <algorithm>
#include <span>
#include <utility>

#include "weft/details/join_feeds.h"
#include "weft/details/plan_cache.h"
#include "weft/details/planner.h"
#include "weft/details/planning_constants.h"
#include "weft/details/processes/common_error.h"
#include "weft/details/processes/compressed_gradients.h"
#include "weft/details/processes/peers.h"
#include "weft/details/processes/remote_feeds.h"
#include "weft/details/recorder.h"
#include "weft/details/scheduler/leftover_work.h"
#include "weft/details/verifier.h"
#include "weft/framework/core/arguments.h"
#include "weft/framework/core/random_state.h"
#include "weft/framework/core/scope_lease.h"
#include "weft/framework/executor_setup.h"
#include "weft/framework/step_queue.h"

namespace weft {
namespace {

using Names = std::vector<std::string>;
using details::Together;

// Ends a wait for another step on the same executor or Scope.
auto Patience(std::chrono::duration<double> timeout,
              const std::stop_token& cancel) {
  return [timeout, &cancel, start = std::chrono::steady_clock::now()] {
    if (cancel.stop_requested()) {
      Fail(ErrorCode::kCancelled, "cancelled while waiting for another step");
    }
    if (std::chrono::steady_clock::now() - start > timeout) {
      Fail(ErrorCode::kTimeout, "timed out while waiting for another step");
    }
  };
}

// `tensors` has each part of each result from each of `devices`, in that order.
std::vector<std::vector<Tensor>> Assemble(std::span<const Tensor> tensors,
                                          std::span<const Form> forms,
                                          int devices) {
  std::vector<std::vector<Tensor>> results(devices);
  for (const Form& form : forms) {
    for (int device = 0; device < devices; ++device) {
      std::vector<Tensor> parts;
      for (int part = 0; part < form.num_parts(); ++part) {
        parts.push_back(tensors[part * devices + device]);
      }
      results[device].push_back(FromParts(form, parts));
    }
    tensors = tensors.subspan(form.num_parts() * devices);
  }
  return results;
}

template <typename Impl>
Impl& Alive(const std::unique_ptr<Impl>& impl) {
  if (impl == nullptr) {
    Fail(ErrorCode::kInvalidArgument, "this executor has been moved from");
  }
  return *impl;
}

bool IsDense(const TensorMap::value_type& feed) {
  return FormOf(feed.second) == Form();
}

}  // namespace

class ParallelExecutor::Impl {
 public:
  Impl(Program program, Scope& scope, ExecutorOptions options)
      : program_(Completed(std::move(program), options)),
        scope_(scope),
        options_(Checked(std::move(options), program_)),
        peers_(MeetPeers(program_, options_)),
        compressed_(CompressedOf(program_, options_)),
        plan_options_(PlanOptionsOf(options_, peers_, compressed_.get())),
        runtime_(plan_options_.topology, options_.threads, options_.seed,
                 options_.faults, options_.tf32,
                 {GroupOf(options_), options_.timeout, options_.communicator,
                  compressed_ ? &compressed_->compressor() : nullptr},
                 {options_.thread_pool, options_.allocator}),
        recorder_(program_, plan_options_, options_.threads, options_.tf32) {
    ScopeLease lease(scope_);
    DeclarePersistents(lease);
    if (peers_) peers_->BroadcastPersistents(lease, options_.timeout);
  }

  ~Impl() {
    queue_.Close();
    ScopeLease lease(scope_);
    for (const auto& device : runtime_.devices()) {
      if (device) lease.Release(*device);
    }
    if (compressed_) compressed_->Release(lease);
  }

  const Names& outputs() const { return program_.outputs(); }

  std::vector<Tensor> Run(const TensorMap& feeds, const Names& fetches,
                          const RunOptions& options) {
    const auto turn = TakeTurn(options);
    return RunInTurn(feeds, fetches, options);
  }

  std::future<std::vector<Tensor>> RunAsync(TensorMap feeds, Names fetches,
                                            RunOptions options) {
    const std::stop_token withdraw =
        peers_ ? std::stop_token() : options.cancel;
    return queue_.Add(
        [this, feeds = std::move(feeds), fetches = std::move(fetches),
         options = std::move(options)] {
          return RunInTurn(feeds, fetches.empty() ? outputs() : fetches,
                           options);
        },
        withdraw);
  }

  std::vector<std::vector<Tensor>> RunPerDevice(
      std::span<const TensorMap> feeds, const Names& fetches,
      const RunOptions& options) {
    const auto timeout = TimeoutOf(options);
    const auto turn = TakeTurn(options);
    ProcessGroup* const group = runtime_.group();
    return Together(group, timeout, [&] {
      details::JoinedFeeds joined = JoinFeeds(feeds, timeout);
      details::PlanOptions plan_options = plan_options_;
      plan_options.shards = std::move(joined.layouts);
      auto results = Results(
          TakeArrangedStep(joined.feeds, fetches, plan_options, options),
          static_cast<int>(feeds.size()));
      if (group) group->Meet("returning the devices' results", {}, timeout);
      return results;
    });
  }

  std::pair<int64_t, int64_t> LocalRows(int64_t rows) const {
    if (rows < 0) {
      Fail(ErrorCode::kInvalidArgument, "a feed cannot have ", rows, " rows");
    }
    const details::Topology& topology = plan_options_.topology;
    if (!peers_) return {0, rows};
    const std::vector<int64_t> bounds =
        details::Layout::EvenSplit(0, rows, topology.size()).bounds;
    const auto [first, end] =
        std::ranges::equal_range(topology.processes, topology.process);
    return {bounds[first - topology.processes.begin()],
            bounds[end - topology.processes.begin()]};
  }

  void BroadcastPersistents() {
    if (!peers_) return;
    const std::stop_token never;
    const auto turn = TakeTurn({});
    Together(runtime_.group(), options_.timeout, [&] {
      ScopeLease lease(scope_, ScopeLease::Use::kWrite,
                       Patience(options_.timeout, never));
      DeclarePersistents(lease);
      if (compressed_) compressed_->AverageResiduals(lease, options_.timeout);
      peers_->BroadcastPersistents(lease, options_.timeout);
    });
  }

  uint64_t BytesSent() {
    const StepQueue::Front turn(queue_, [] {});
    return runtime_.communicator().bytes_sent();
  }

 private:
  struct Step {
    const details::CachedPlan* plan;
    std::vector<Tensor> tensors;
  };

  // With other processes nothing leaves the line early, or their step would be
  // paired with this one's next. It fails in its turn, and so they hear of it.
  StepQueue::Front TakeTurn(const RunOptions& options) {
    if (peers_) return {queue_, [] {}};
    return {queue_, Patience(TimeoutOf(options), options.cancel)};
  }

  std::vector<Tensor> RunInTurn(const TensorMap& feeds, const Names& fetches,
                                const RunOptions& options) try {
    Step step = Together(runtime_.group(), TimeoutOf(options), [&] {
      return std::ranges::all_of(feeds, IsDense)
                 ? TakeStep({feeds, {}, fetches}, feeds, plan_options_, options)
                 : TakeArrangedStep(feeds, fetches, plan_options_, options);
    });
    if (step.tensors.size() == step.plan->results.size()) {
      return std::move(step.tensors);  // They are all dense.
    }
    return std::move(Results(step, 1)[0]);
  } catch (...) {
    // The caller is now free to change the feeds that were uploaded ahead.
    runtime_.landing().owner = nullptr;
    throw;
  }

  std::chrono::duration<double> TimeoutOf(const RunOptions& options) const {
    return options.timeout.value_or(options_.timeout);
  }

  details::JoinedFeeds JoinFeeds(std::span<const TensorMap> feeds,
                                 std::chrono::duration<double> timeout) {
    CheckTimeout(timeout);
    const size_t devices = plan_options_.topology.LocalPlaces().size();
    if (feeds.size() != devices) {
      Fail(ErrorCode::kInvalidArgument, "there are feeds for ", feeds.size(),
           " devices, but the executor has ", devices);
    }
    if (!peers_) return details::JoinFeeds(program_, feeds, options_.split);
    return details::JoinFeeds(
        program_, details::WithRemoteFeeds(*runtime_.group(), feeds, timeout),
        options_.split);
  }

  // For feeds whose types alone do not tell which plan they need.
  Step TakeArrangedStep(const TensorMap& feeds, const Names& fetches,
                        const details::PlanOptions& plan_options,
                        const RunOptions& options) {
    CheckArguments(program_, feeds, fetches);
    details::Arrangement arrangement{
        .per_device = plan_options.shards.has_value(),
        .layouts = details::FeedLayoutsOf(program_, feeds, plan_options)};
    for (const auto& [name, feed] : feeds) {
      arrangement.forms.push_back(FormOf(feed));
    }
    return TakeStep({ToParts(program_, feeds), arrangement, fetches}, feeds,
                    plan_options, options);
  }

  Step TakeStep(const details::Request& request, const TensorMap& feeds,
                const details::PlanOptions& plan_options,
                const RunOptions& options) {
    const auto timeout = TimeoutOf(options);
    CheckTimeout(timeout);
    std::optional<details::Recorder::Run> recording;
    if (options.profile) recording.emplace(recorder_, *options.profile);
    leftovers_.Wait(timeout);
    const details::CachedPlan* plan = cache_.Find(request);
    const bool is_new = plan == nullptr;
    if (is_new) plan = AddPlan(request, feeds, plan_options);

    // Starting a step may bring persistents from other processes.
    const bool writes = peers_ || plan->bound->writes_persistents();
    ScopeLease lease(scope_,
                     writes ? ScopeLease::Use::kWrite : ScopeLease::Use::kRead,
                     Patience(timeout, options.cancel));
    DeclarePersistents(lease);
    if (compressed_) compressed_->BeginStep(lease);
    if (peers_) peers_->StartStep(*plan, lease, timeout);
    if (is_new && recording) recording->Restart();
    try {
      Step step{plan,
                plan->bound->Run(lease, request.parts, timeout,
                                 recording ? &recording->times() : nullptr,
                                 options.cancel, options.next_feeds)};
      if (compressed_) compressed_->compressor().Commit();
      if (recording) recording->Finish(*plan, request, feeds);
      return step;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kTimeout ||
          error.code() == ErrorCode::kCancelled) {
        NoteLeftovers();
      }
      throw;
    }
  }

  void NoteLeftovers() noexcept {
    for (Stream* stream : runtime_.AllStreams()) {
      try {
        leftovers_.Add(*stream);
      } catch (const std::exception&) {
        // A stream that cannot record will fail the next step by itself.
      }
    }
  }

  // Row ids that the program made are checked only now, after any updates.
  static std::vector<std::vector<Tensor>> Results(const Step& step,
                                                  int devices) {
    try {
      return Assemble(step.tensors, step.plan->results, devices);
    } catch (const Error& error) {
      const details::SsaGraph& graph = step.plan->bound->plan().graph();
      throw Error(
          error.code(), StrCat("a sparse result: ", error.what()),
          std::ranges::any_of(graph.storages, &details::Storage::updated));
    }
  }

  // The caller may have set one to another type since the last step.
  void DeclarePersistents(ScopeLease& lease) {
    if (declared_for_ == lease.generation()) return;
    for (const Persistent& persistent : program_.persistents()) {
      lease.Declare(persistent);
    }
    declared_for_ = lease.generation();
  }

  const details::CachedPlan* AddPlan(const details::Request& request,
                                     const TensorMap& feeds,
                                     const details::PlanOptions& options) {
    Dataflow dataflow(program_, options_.ops, feeds, request.fetches,
                      Dataflow::Rows::kSparse);
    details::Plan plan =
        details::MakePlan(dataflow, feeds, request.fetches, options);
    if (plan.graph().ops.size() <= details::kMaxCheckedHandles ||
        std::ranges::count(options.topology.places, Backend::kSim,
                           &Place::backend) > 0) {
      details::CheckPlan(plan);
    }
    details::CachedPlan cached{
        std::make_shared<details::BoundPlan>(std::move(plan), runtime_),
        {},
        dataflow.deciding_inputs()};
    for (const std::string& fetch : request.fetches) {
      cached.results.push_back(dataflow.PartsOf(dataflow.Final(fetch)).form);
    }
    if (peers_) cached.fingerprint = peers_->FingerprintOf(request, cached);
    return cache_.Insert(request, std::move(cached));
  }

  const Program program_;
  Scope& scope_;
  const ExecutorOptions options_;
  std::optional<details::Peers> peers_;
  const std::unique_ptr<details::CompressedGradients> compressed_;
  const details::PlanOptions plan_options_;

  details::Runtime runtime_;
  details::PlanCache cache_;
  details::Recorder recorder_;
  details::LeftoverWork leftovers_;
  std::optional<uint64_t> declared_for_;
  StepQueue queue_;
};

ParallelExecutor::ParallelExecutor(Program program, Scope& scope,
                                   ExecutorOptions options) {
  // Impl's own is gone by the time that the others are told of a failure.
  const std::shared_ptr<ProcessGroup> group = options.processes;
  impl_ = Together(GroupOf(options), options.timeout, [&] {
    return std::make_unique<Impl>(std::move(program), scope,
                                  std::move(options));
  });
}

ParallelExecutor::ParallelExecutor(ParallelExecutor&&) noexcept = default;
ParallelExecutor& ParallelExecutor::operator=(ParallelExecutor&&) noexcept =
    default;
ParallelExecutor::~ParallelExecutor() = default;

std::vector<Tensor> ParallelExecutor::Run(const TensorMap& feeds,
                                          const Names& fetches,
                                          const RunOptions& options) {
  Impl& impl = Alive(impl_);
  return impl.Run(feeds, fetches.empty() ? impl.outputs() : fetches, options);
}

std::future<std::vector<Tensor>> ParallelExecutor::RunAsync(
    TensorMap feeds, Names fetches, RunOptions options) {
  return Alive(impl_).RunAsync(std::move(feeds), std::move(fetches),
                               std::move(options));
}

std::vector<std::vector<Tensor>> ParallelExecutor::RunPerDevice(
    const std::vector<TensorMap>& feeds, const Names& fetches,
    const RunOptions& options) {
  Impl& impl = Alive(impl_);
  return impl.RunPerDevice(feeds, fetches.empty() ? impl.outputs() : fetches,
                           options);
}

std::pair<int64_t, int64_t> ParallelExecutor::LocalRows(int64_t rows) const {
  return Alive(impl_).LocalRows(rows);
}

void ParallelExecutor::BroadcastPersistents() {
  Alive(impl_).BroadcastPersistents();
}

uint64_t ParallelExecutor::BytesSent() const {
  return Alive(impl_).BytesSent();
}

PlanReport ExplainPlan(const Program& program, const ExecutorOptions& options,
                       const TensorMap& feeds,
                       const std::vector<std::string>& fetches,
                       const std::string& after_pass) {
  const std::vector<std::string>& roots =
      fetches.empty() ? program.outputs() : fetches;
  ProcessGroup* const group = GroupOf(options);
  return Together(group, options.timeout, [&] {
    const Program keyed = WithRandomState(program, options.ops);
    details::PlanOptions plan_options =
        PlanOptionsOf(options, MeetPeers(keyed, options));
    plan_options.topology.process = details::Topology::kEveryProcess;
    plan_options.last_pass = after_pass;
    Dataflow dataflow(keyed, options.ops, feeds, roots,
                      Dataflow::Rows::kSparse);
    PlanReport report =
        details::MakePlan(dataflow, feeds, roots, plan_options).Report();
    if (group) group->Meet("explaining a plan", {}, options.timeout);
    return report;
  });
}

}  // namespace weft
