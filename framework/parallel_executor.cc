#include "weft/framework/parallel_executor.h"

#include <mutex>
#include <utility>

#include "weft/details/plan_cache.h"
#include "weft/details/planner.h"
#include "weft/framework/core/scope_lease.h"
#include "weft/platform/backends.h"

namespace weft {
namespace {

// Far more than any machine has cores. A larger request is a mistake, and
// trying it would exhaust the system's threads.
constexpr int kMaxThreads = 4096;

details::PlanOptions PlanOptionsOf(const ExecutorOptions& options) {
  return {
      .topology = {options.devices.empty() ? DefaultPlaces() : options.devices},
      .own_updates = options.reduce == ReduceStrategy::kReduce,
      .split = options.split,
  };
}

// Throws for what is wrong before any device is opened.
ExecutorOptions Checked(ExecutorOptions options, const Program& program) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    Fail(ErrorCode::kInvalidArgument, "threads must be from 0 to ", kMaxThreads,
         ", not ", options.threads);
  }
  if (!(options.timeout.count() > 0)) {
    Fail(ErrorCode::kInvalidArgument, "the timeout must be positive, not ",
         options.timeout.count());
  }
  options.ops.CheckKnows(program);
  if (options.threads == 0) options.threads = AvailableCores();
  return options;
}

}  // namespace

class ParallelExecutor::Impl {
 public:
  Impl(Program program, Scope& scope, ExecutorOptions options)
      : program_(std::move(program)),
        scope_(scope),
        options_(Checked(std::move(options), program_)),
        plan_options_(PlanOptionsOf(options_)),
        runtime_(plan_options_.topology, options_.threads, options_.seed) {
    ScopeLease lease(scope_);
    DeclarePersistents(lease);
  }

  ~Impl() {
    ScopeLease lease(scope_);
    for (const auto& device : runtime_.devices()) lease.Release(*device);
  }

  std::vector<Tensor> Run(const TensorMap& feeds,
                          const std::vector<std::string>& fetches,
                          StepProfile* profile) {
    const std::scoped_lock lock(mutex_);
    details::BoundPlan& plan =
        PlanFor(feeds, fetches.empty() ? program_.outputs() : fetches);
    ScopeLease lease(scope_);
    DeclarePersistents(lease);
    return plan.Run(lease, feeds, options_.timeout, profile);
  }

 private:
  // The caller may have set one to another type since the last step.
  void DeclarePersistents(ScopeLease& lease) {
    if (declared_for_ == lease.generation()) return;
    for (const Persistent& persistent : program_.persistents()) {
      lease.Declare(persistent);
    }
    declared_for_ = lease.generation();
  }

  details::BoundPlan& PlanFor(const TensorMap& feeds,
                              const std::vector<std::string>& fetches) {
    if (details::BoundPlan* cached = cache_.Find(feeds, fetches))
      return *cached;
    Dataflow dataflow(program_, options_.ops, feeds, fetches);
    auto plan = std::make_unique<details::BoundPlan>(
        details::MakePlan(dataflow, feeds, fetches, plan_options_), runtime_);
    return *cache_.Insert(std::move(plan), feeds, dataflow.deciding_inputs(),
                          fetches);
  }

  const Program program_;
  Scope& scope_;
  const ExecutorOptions options_;
  const details::PlanOptions plan_options_;

  std::mutex mutex_;
  details::Runtime runtime_;
  details::PlanCache cache_;
  std::optional<uint64_t> declared_for_;
};

ParallelExecutor::ParallelExecutor(Program program, Scope& scope,
                                   ExecutorOptions options)
    : impl_(std::make_unique<Impl>(std::move(program), scope,
                                   std::move(options))) {}

ParallelExecutor::ParallelExecutor(ParallelExecutor&&) noexcept = default;
ParallelExecutor& ParallelExecutor::operator=(ParallelExecutor&&) noexcept =
    default;
ParallelExecutor::~ParallelExecutor() = default;

std::vector<Tensor> ParallelExecutor::Run(
    const TensorMap& feeds, const std::vector<std::string>& fetches,
    StepProfile* profile) {
  if (impl_ == nullptr) {
    Fail(ErrorCode::kInvalidArgument, "this executor has been moved from");
  }
  return impl_->Run(feeds, fetches, profile);
}

PlanReport ExplainPlan(const Program& program, const ExecutorOptions& options,
                       const TensorMap& feeds,
                       const std::vector<std::string>& fetches,
                       const std::string& after_pass) {
  const std::vector<std::string>& roots =
      fetches.empty() ? program.outputs() : fetches;
  details::PlanOptions plan_options = PlanOptionsOf(options);
  plan_options.last_pass = after_pass;
  Dataflow dataflow(program, options.ops, feeds, roots);
  return details::MakePlan(dataflow, feeds, roots, plan_options).Report();
}

}  // namespace weft
