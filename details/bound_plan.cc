#include "weft/details/bound_plan.h"

#include <algorithm>

#include "weft/details/processes/common_error.h"
#include "weft/platform/memory_limit.h"
#include "weft/platform/trace.h"

namespace weft::details {
namespace {

// The least that a step holds at once in this process's memory. A GPU needs no
// such sum: it refuses at once what it does not have.
size_t HostBytes(const SsaGraph& graph) {
  const auto on_host = [&topology = graph.topology](int device) {
    return topology.IsLocal(device) &&
           topology.places[device].backend != Backend::kCuda;
  };
  size_t bytes = 0;
  for (int device = 0; device < graph.topology.size(); ++device) {
    if (on_host(device)) bytes += graph.arena_bytes[device];
  }
  for (const Storage& storage : graph.storages) {
    if (storage.kind != Storage::Kind::kTemporary && on_host(storage.device)) {
      bytes += storage.bytes;
    }
  }
  for (const TensorType& fetch : graph.fetches) bytes += fetch.bytes();
  return bytes;
}

}  // namespace

BoundPlan::BoundPlan(Plan plan, Runtime& runtime, Sharing sharing)
    : plan_(std::move(plan)),
      graph_(plan_.graph()),
      runtime_(runtime),
      run_state_(runtime.scheduler(), plan_.schedule(), sharing),
      prefetch_(graph_, runtime),
      scratch_bytes_(graph_.topology.size()),
      constants_(graph_.topology.size()),
      addresses_(graph_.storages.size()),
      stream_scratch_(graph_.topology.size()),
      feeds_(graph_.feeds.size()) {
  CheckFitsInMemory("a step of this plan", HostBytes(graph_));
  BindHandles();
  UploadConstants();
  for (const Storage& storage : graph_.storages) {
    if (!storage.updated) continue;
    const Device* device = runtime.devices()[storage.device].get();
    Update& update =
        updates_.try_emplace(storage.persistent, Update{{}, device != nullptr})
            .first->second;
    if (device != nullptr) update.devices.push_back(device);
  }
}

std::set<std::string> BoundPlan::Lacking(const ScopeLease& scope) const {
  std::set<std::string> names;
  if (IsResolved(scope)) return names;
  for (const Storage& storage : graph_.storages) {
    if (storage.kind == Storage::Kind::kPersistent &&
        !scope.IsHere(storage.persistent)) {
      names.insert(storage.persistent);
    }
  }
  return names;
}

std::vector<Tensor> BoundPlan::Run(ScopeLease& scope, const TensorMap& feeds,
                                   std::chrono::duration<double> timeout,
                                   std::vector<TaskTime>* times,
                                   const std::stop_token& cancel,
                                   const TensorMap* next_feeds) try {
  const TraceRange range("step");
  changed_state_.store(false, std::memory_order_relaxed);
  ReserveMemory();
  if (!IsResolved(scope)) ResolveAddresses(scope);
  scope.AdmitReaders();
  for (size_t i = 0; i < feeds_.size(); ++i) {
    feeds_[i] = &feeds.at(graph_.feeds[i]);
  }
  std::vector<Tensor> fetches(graph_.fetches.begin(), graph_.fetches.end());
  fetches_ = fetches;
  prefetch_.Begin(feeds_, next_feeds);
  RunTasks(timeout, times, cancel);
  prefetch_.Commit();
  if (ProcessGroup* group = runtime_.group()) {
    group->Meet("ending a step", {}, timeout);
  }
  warm_ = true;
  return fetches;
} catch (...) {
  const Error error = CaughtError(changed_state_);
  ProcessGroup* group = runtime_.group();
  FailStep(scope, group ? CommonError(*group, error, timeout) : error);
}

void BoundPlan::FailStep(ScopeLease& scope, const Error& error) {
  if (updates_.empty()) Fail(error.code(), error.what());
  if (!error.changed_state()) {
    Fail(error.code(), error.what(), "; no persistent variable was changed");
  }
  // Some devices may have applied an update and others not. One speaks for all,
  // so that replicas never drift apart.
  const bool located = IsResolved(scope);
  const bool cut_off = runtime_.group() && runtime_.group()->broken();
  for (const auto& [name, update] : updates_) {
    if (update.devices.empty() || !(update.first_is_local || cut_off)) {
      scope.MarkWritten(name, {});
    } else if (located) {
      scope.MarkWritten(name, std::span(update.devices).first(1));
    }
  }
  throw Error(
      error.code(),
      StrCat(error.what(), "; some persistent variables may have been changed"),
      /*changed_state=*/true);
}

void BoundPlan::RunTasks(std::chrono::duration<double> timeout,
                         std::vector<TaskTime>* times,
                         const std::stop_token& cancel) {
  auto run = [this, kernels = direct_kernels_.data(),
              contexts = contexts_.data()](TaskId task, int worker) {
    if (kernels[task]) {
      kernels[task](contexts[task]);
    } else {
      RunAction(task, worker);
    }
  };
  auto describe = [this](TaskId task) { return plan_.Describe(task); };
  Scheduler::Step step{run, describe, timeout, {}, cancel, this};
  if (graph_.topology.SpansProcesses()) {
    step.blocking_stream = graph_.topology.StreamOf(kManyDevices);
  }
  if (times != nullptr) {
    times->resize(ops_.size());
    step.times = *times;
  }
  runtime_.scheduler().Run(run_state_, step);
  for (TaskId task : finishers_) ops_[task].action.finish(OperandsOf(task, 0));
}

// Not inlined, so that the direct way needs no stack frame.
[[gnu::noinline]] void BoundPlan::RunAction(TaskId task, int worker) {
  const BoundOp& op = ops_[task];
  // Looking first leaves the cache line shared.
  if (op.writes_persistent && !changed_state_) changed_state_ = true;
  std::optional<TraceRange> range;
  if (!trace_names_.empty()) range.emplace(trace_names_[task].c_str());
  if (op.action.kernel) {
    KernelContext context = contexts_[task];
    context.scratch = runtime_.scratch(op.device, worker);
    op.action.kernel(context);
  } else if (!prefetch_.Deliver(task, contexts_[task].outputs)) {
    op.action.run(OperandsOf(task, worker));
  }
}

// Collectives may not be captured, and a feed's source differs by the step.
bool BoundPlan::Repeats(int stream) const {
  return warm_ && stream < graph_.topology.StreamOf(kManyDevices);
}

void BoundPlan::Replay(std::span<const TaskId> tasks, CapturedWork& work) {
  const auto writes = [this](TaskId id) { return ops_[id].writes_persistent; };
  if (!changed_state_ && std::ranges::any_of(tasks, writes)) {
    changed_state_ = true;
  }
  std::optional<TraceRange> range;
  if (!trace_names_.empty()) {
    range.emplace(StrCat("replay of ", trace_names_[tasks.front()], " and ",
                         tasks.size() - 1, " more")
                      .c_str());
  }
  work.Replay();
}

Operands BoundPlan::OperandsOf(TaskId task, int worker) {
  return {contexts_[task].inputs, contexts_[task].outputs,
          runtime_.scratch(ops_[task].device, worker), feeds_, fetches_};
}

void BoundPlan::BindHandles() {
  size_t num_operands = 0;
  for (const auto& op : graph_.ops) {
    num_operands += op->inputs().size() + op->outputs().size();
  }
  operands_.resize(num_operands);
  ops_.reserve(graph_.ops.size());
  direct_kernels_.reserve(graph_.ops.size());
  contexts_.reserve(graph_.ops.size());

  std::span<void*> unused = operands_;
  for (const auto& op : graph_.ops) {
    const size_t count = op->inputs().size() + op->outputs().size();
    try {
      BindHandle(*op, unused.first(count));
    } catch (...) {
      RethrowWithContext(plan_.Describe(static_cast<TaskId>(ops_.size())));
    }
    unused = unused.subspan(count);
  }
}

void BoundPlan::BindHandle(const OpHandle& op, std::span<void*> operands) {
  Binding binding = runtime_.BindingFor(op.device());
  if (op.is_transfer()) binding.stream = runtime_.copy_stream(op.device());
  const auto task = static_cast<TaskId>(ops_.size());
  if (IsTraced()) trace_names_.push_back(plan_.Describe(task));
  Action action = op.Bind(binding);
  if (action.finish) finishers_.push_back(task);
  if (op.device() != kManyDevices) {
    scratch_bytes_[op.device()] =
        std::max(scratch_bytes_[op.device()], action.scratch_bytes);
  }
  const bool writes_persistent =
      std::ranges::any_of(graph_.Writes(op), [this](StorageId id) {
        return graph_.storages[id].kind == Storage::Kind::kPersistent;
      });

  const bool direct =
      action.scratch_bytes == 0 && !writes_persistent && !IsTraced();
  direct_kernels_.push_back(direct ? std::exchange(action.kernel, {})
                                   : Kernel());
  contexts_.push_back({operands.first(op.inputs().size()),
                       operands.last(op.outputs().size()), nullptr,
                       binding.pool, binding.stream});
  ops_.push_back({std::move(action), op.device(), writes_persistent});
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
    if (bytes[device] == 0) continue;
    constants_[device] =
        Buffer(runtime_.devices()[device]->allocator(), bytes[device]);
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
    if (!graph_.topology.IsLocal(device)) continue;
    runtime_.ReserveArena(device, graph_.arena_bytes[device]);
    runtime_.ReserveScratch(device, scratch_bytes_[device]);
  }
}

bool BoundPlan::IsResolved(const ScopeLease& scope) const {
  return resolved_for_ ==
         std::pair(scope.generation(), runtime_.memory_generation());
}

void BoundPlan::ResolveAddresses(ScopeLease& scope) {
  // The generations also change for what moves nothing of this plan's, as when
  // two executors take turns on a scope.
  const auto place = [this](void*& address, void* now) {
    if (std::exchange(address, now) != now && std::exchange(warm_, false)) {
      run_state_.DropCaptures();
    }
  };
  for (StorageId id = 0; id < addresses_.size(); ++id) {
    const Storage& storage = graph_.storages[id];
    if (storage.kind == Storage::Kind::kPersistent) {
      place(addresses_[id], scope.Locate(storage.persistent,
                                         runtime_.devices()[storage.device]));
    } else if (storage.kind == Storage::Kind::kTemporary && storage.bytes > 0) {
      place(addresses_[id], runtime_.arena(storage.device) + storage.offset);
    }
  }
  for (int device = 0; device < graph_.topology.size(); ++device) {
    if (scratch_bytes_[device] > 0 && runtime_.copy_stream(device)) {
      place(stream_scratch_[device], runtime_.scratch(device, 0));
    }
  }
  auto address = [this](VarId var) {
    return var == kNoVar ? nullptr : addresses_[graph_.vars[var].storage];
  };
  auto next = operands_.begin();
  for (const auto& op : graph_.ops) {
    next = std::ranges::transform(op->inputs(), next, address).out;
    next = std::ranges::transform(op->outputs(), next, address).out;
  }

  for (const auto& [name, update] : updates_) {
    scope.MarkWritten(name, update.devices);
  }
  resolved_for_ = {scope.generation(), runtime_.memory_generation()};
}

}  // namespace weft::details
