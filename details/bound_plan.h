// A Plan on open devices: kernels prepared, constants uploaded and addresses
// resolved, so that a step allocates nothing but its results. For one thread at
// a time.

#ifndef WEFT_DETAILS_BOUND_PLAN_H_
#define WEFT_DETAILS_BOUND_PLAN_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "weft/details/plan.h"
#include "weft/details/runtime.h"
#include "weft/framework/core/scope_lease.h"

namespace weft::details {

class BoundPlan {
 public:
  // `runtime` must have the plan's topology, and outlive the result.
  BoundPlan(Plan plan, Runtime& runtime);

  // Runs a step, always on the same Scope. `feeds` must have the types that the
  // plan was made for, and the scope its persistents.
  std::vector<Tensor> Run(ScopeLease& scope, const TensorMap& feeds,
                          std::chrono::duration<double> timeout,
                          StepProfile* profile);

 private:
  struct BoundOp {
    Action action;
    int device;
    std::span<void*> inputs;  // In `operands_`.
    std::span<void*> outputs;
  };

  void BindHandles();
  void UploadConstants();
  void ReserveMemory();
  void ResolveAddresses(ScopeLease& scope);
  Operands OperandsOf(const BoundOp& op, int worker,
                      std::span<Tensor> fetches) const;

  const Plan plan_;
  const SsaGraph& graph_;
  Runtime& runtime_;
  Scheduler::RunState run_state_;

  std::vector<BoundOp> ops_;
  std::vector<size_t> scratch_bytes_;  // By device.
  std::vector<Buffer> constants_;      // By device.

  // The devices that each updated persistent is written on.
  std::map<std::string, std::vector<const Device*>> updates_;

  std::vector<void*> addresses_;  // By storage.
  std::vector<void*> operands_;   // Of all handles, in order.
  std::vector<const Tensor*> feeds_;

  // The generations of the scope and the arenas that `operands_` is good for.
  std::optional<std::pair<uint64_t, uint64_t>> resolved_for_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_BOUND_PLAN_H_
