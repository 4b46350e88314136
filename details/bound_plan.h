// A Plan on open devices: kernels prepared, constants uploaded and addresses
// resolved, so that a step allocates nothing but its results. For one thread at
// a time.
//
// Once a step has succeeded, the compute streams' work is captured and
// replayed, for as long as the addresses stay the same.

#ifndef WEFT_DETAILS_BOUND_PLAN_H_
#define WEFT_DETAILS_BOUND_PLAN_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "weft/details/plan.h"
#include "weft/details/prefetch.h"
#include "weft/details/runtime.h"
#include "weft/framework/core/scope_lease.h"

namespace weft::details {

class BoundPlan final : private StreamClient {
 public:
  // `runtime` must have the plan's topology, and outlive the result.
  BoundPlan(Plan plan, Runtime& runtime, Sharing sharing = Sharing::kByCost);

  const Plan& plan() const { return plan_; }

  bool writes_persistents() const { return !updates_.empty(); }

  // The persistents that a step needs here, and only other processes have.
  std::set<std::string> Lacking(const ScopeLease& scope) const;

  // Runs a step, always on the same Scope. `feeds` must have the types that the
  // plan was made for, and the scope its persistents. An Error tells whether
  // the step had begun to write any of those. `times`, if given, gets when and
  // where each handle ran. `next_feeds` is as in RunOptions. A reader's lease
  // will do unless it writes_persistents(), and is left admitting others.
  //
  // Other processes run their shares of the plan at the same time, and all
  // succeed or all throw CommonError(). The scope must lack nothing.
  std::vector<Tensor> Run(ScopeLease& scope, const TensorMap& feeds,
                          std::chrono::duration<double> timeout,
                          std::vector<TaskTime>* times,
                          const std::stop_token& cancel = {},
                          const TensorMap* next_feeds = nullptr);

 private:
  struct BoundOp {
    Action action;
    int device;
    bool writes_persistent;
  };

  // Where a persistent gets its new value.
  struct Update {
    std::vector<const Device*> devices;  // In this process.
    bool first_is_local;                 // Of those in all processes.
  };

  bool Repeats(int stream) const override;
  void Replay(std::span<const TaskId> tasks, CapturedWork& work) override;
  void AfterQueuing(TaskId task) override { prefetch_.UploadAfter(task); }

  void BindHandles();
  void BindHandle(const OpHandle& op, std::span<void*> operands);
  void UploadConstants();
  void ReserveMemory();
  bool IsResolved(const ScopeLease& scope) const;
  void ResolveAddresses(ScopeLease& scope);
  [[noreturn]] void FailStep(ScopeLease& scope, const Error& error);
  void RunTasks(std::chrono::duration<double> timeout,
                std::vector<TaskTime>* times, const std::stop_token& cancel);
  void RunAction(TaskId task, int worker);
  Operands OperandsOf(TaskId task, int worker);

  const Plan plan_;
  const SsaGraph& graph_;
  Runtime& runtime_;
  Scheduler::RunState run_state_;
  Prefetch prefetch_;

  // By task. Most need only their kernel called with their context, and those
  // kernels lie apart from the rest to be dense in the cache.
  std::vector<BoundOp> ops_;
  std::vector<Kernel> direct_kernels_;    // Null for the other tasks.
  std::vector<KernelContext> contexts_;   // They point into `operands_`.
  std::vector<std::string> trace_names_;  // Empty unless a tool is tracing.

  std::vector<TaskId> finishers_;      // The tasks with an Action::finish.
  std::vector<size_t> scratch_bytes_;  // By device.
  std::vector<Buffer> constants_;      // By device.

  std::map<std::string, Update> updates_;  // By persistent.

  std::vector<void*> addresses_;       // By storage.
  std::vector<void*> operands_;        // Of all handles, in order.
  std::vector<void*> stream_scratch_;  // By device.

  // Whether a step has succeeded at those addresses. It has then loaded every
  // kernel, and the plan is not one that is used only once.
  bool warm_ = false;

  // Of the step that is running.
  std::vector<const Tensor*> feeds_;
  std::span<Tensor> fetches_;
  std::atomic<bool> changed_state_ = false;

  // The generations of the scope and the runtime that `operands_` is good for.
  std::optional<std::pair<uint64_t, uint64_t>> resolved_for_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_BOUND_PLAN_H_
