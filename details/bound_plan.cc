#include "weft/details/bound_plan.h"

#include <algorithm>

namespace weft::details {

BoundPlan::BoundPlan(Plan plan, Runtime& runtime)
    : plan_(std::move(plan)),
      graph_(plan_.graph()),
      runtime_(runtime),
      run_state_(runtime.scheduler(), plan_.schedule()),
      scratch_bytes_(graph_.topology.size()),
      addresses_(graph_.storages.size()),
      feeds_(graph_.feeds.size()) {
  BindHandles();
  UploadConstants();
  for (const Storage& storage : graph_.storages) {
    if (storage.updated) {
      updates_[storage.persistent].push_back(
          runtime.devices()[storage.device].get());
    }
  }
}

std::vector<Tensor> BoundPlan::Run(ScopeLease& scope, const TensorMap& feeds,
                                   std::chrono::duration<double> timeout,
                                   StepProfile* profile) {
  ReserveMemory();
  if (resolved_for_ !=
      std::pair(scope.generation(), runtime_.arena_generation())) {
    ResolveAddresses(scope);
  }
  for (size_t i = 0; i < feeds_.size(); ++i) {
    feeds_[i] = &feeds.at(graph_.feeds[i]);
  }
  std::vector<Tensor> fetches(graph_.fetches.begin(), graph_.fetches.end());

  auto run = [&](TaskId task, int worker) {
    ops_[task].action.run(OperandsOf(ops_[task], worker, fetches));
  };
  auto describe = [this](TaskId task) { return plan_.Describe(task); };
  Scheduler::Step step{run, describe, timeout};
  if (profile != nullptr) {
    profile->handle_ms.assign(ops_.size(), 0);
    step.milliseconds = profile->handle_ms;
  }
  try {
    runtime_.scheduler().Run(run_state_, step);
  } catch (...) {
    // Some devices may have applied an update and others not. One speaks for
    // all, so that replicas never drift apart.
    for (const auto& [name, devices] : updates_) {
      scope.MarkWritten(name, std::span(devices).first(1));
    }
    throw;
  }
  for (const BoundOp& op : ops_) {
    if (op.action.finish) op.action.finish(OperandsOf(op, 0, fetches));
  }
  return fetches;
}

void BoundPlan::BindHandles() {
  size_t num_operands = 0;
  for (const auto& op : graph_.ops) {
    num_operands += op->inputs().size() + op->outputs().size();
  }
  operands_.resize(num_operands);
  std::span<void*> unused = operands_;
  auto take = [&unused](size_t count) {
    return std::exchange(unused, unused.subspan(count)).first(count);
  };

  ops_.reserve(graph_.ops.size());
  for (const auto& op : graph_.ops) {
    const int device = op->device();
    try {
      ops_.push_back({op->Bind(runtime_.BindingFor(device)), device,
                      take(op->inputs().size()), take(op->outputs().size())});
    } catch (...) {
      RethrowWithContext(plan_.Describe(static_cast<TaskId>(ops_.size())));
    }
    if (device != kManyDevices) {
      scratch_bytes_[device] =
          std::max(scratch_bytes_[device], ops_.back().action.scratch_bytes);
    }
  }
}

void BoundPlan::UploadConstants() {
  auto is_constant = [](const Storage& storage) {
    return storage.kind == Storage::Kind::kConstant && storage.bytes > 0;
  };
  std::vector<size_t> bytes(graph_.topology.size());
  for (const Storage& storage : graph_.storages) {
    if (is_constant(storage)) bytes[storage.device] += AlignUp(storage.bytes);
  }
  for (size_t device = 0; device < bytes.size(); ++device) {
    constants_.emplace_back(runtime_.devices()[device]->allocator(),
                            bytes[device]);
  }
  for (StorageId id = 0; id < addresses_.size(); ++id) {
    const Storage& storage = graph_.storages[id];
    if (!is_constant(storage)) continue;
    bytes[storage.device] -= AlignUp(storage.bytes);
    addresses_[id] = constants_[storage.device].data() + bytes[storage.device];
    runtime_.devices()[storage.device]->Upload(
        addresses_[id], storage.constant.data(), storage.bytes);
  }
}

// At every step, since another plan that failed to get its memory will have
// given up this one's.
void BoundPlan::ReserveMemory() {
  for (int device = 0; device < graph_.topology.size(); ++device) {
    runtime_.ReserveArena(device, graph_.arena_bytes[device]);
    runtime_.ReserveScratch(device, scratch_bytes_[device]);
  }
}

void BoundPlan::ResolveAddresses(ScopeLease& scope) {
  for (StorageId id = 0; id < addresses_.size(); ++id) {
    const Storage& storage = graph_.storages[id];
    if (storage.kind == Storage::Kind::kPersistent) {
      addresses_[id] =
          scope.Locate(storage.persistent, runtime_.devices()[storage.device]);
    } else if (storage.kind == Storage::Kind::kTemporary && storage.bytes > 0) {
      addresses_[id] = runtime_.arena(storage.device) + storage.offset;
    }
  }
  auto address = [this](VarId var) {
    return var == kNoVar ? nullptr : addresses_[graph_.vars[var].storage];
  };
  for (size_t n = 0; n < ops_.size(); ++n) {
    const OpHandle& op = *graph_.ops[n];
    std::ranges::transform(op.inputs(), ops_[n].inputs.begin(), address);
    std::ranges::transform(op.outputs(), ops_[n].outputs.begin(), address);
  }

  for (const auto& [name, devices] : updates_) scope.MarkWritten(name, devices);
  resolved_for_ = {scope.generation(), runtime_.arena_generation()};
}

Operands BoundPlan::OperandsOf(const BoundOp& op, int worker,
                               std::span<Tensor> fetches) const {
  return {op.inputs, op.outputs, runtime_.scratch(op.device, worker), feeds_,
          fetches};
}

}  // namespace weft::details
