#include "weft/framework/core/scope.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "weft/framework/core/parts.h"
#include "weft/framework/core/scope_lease.h"

namespace weft {
namespace {

struct Replica {
  std::shared_ptr<Device> device;  // Declared first, to outlive the buffer.
  Buffer buffer;
  bool current = false;
};

// One that stays as it is until the next writer has its turn.
struct CurrentCopy {
  Tensor Read() const {
    if (host) return host->Clone();
    Tensor value(type);
    if (value.size() > 0) {
      replica->device->Download(value.data(), replica->buffer.data(),
                                type.bytes());
    }
    return value;
  }

  TensorType type;
  std::optional<Tensor> host;
  const Replica* replica = nullptr;
};

// The host's copy or a replica is current, unless another process has it.
struct Variable {
  bool IsHere() const {
    return host || std::ranges::any_of(replicas, &Replica::current);
  }

  CurrentCopy Current() const {
    if (host) return {type, host};
    return {type, {}, &*std::ranges::find_if(replicas, &Replica::current)};
  }

  Tensor Read() const { return Current().Read(); }

  std::list<Replica>::iterator Find(const Device* device) {
    return std::ranges::find_if(replicas, [device](const Replica& replica) {
      return replica.device.get() == device;
    });
  }

  TensorType type;
  std::optional<Tensor> host;
  std::list<Replica> replicas;
};

}  // namespace

struct Scope::State {
  Variable& Find(std::string_view name) {
    const auto found = variables.find(name);
    if (found == variables.end()) {
      Fail(ErrorCode::kNotFound, "the scope has no variable ", Quoted(name));
    }
    return found->second;
  }

  Variable& FindHere(std::string_view name) {
    Variable& variable = Find(name);
    if (!variable.IsHere()) {
      Fail(ErrorCode::kUnavailable, "another process keeps ", Quoted(name),
           "; call ParallelExecutor::BroadcastPersistents() in every process "
           "first");
    }
    return variable;
  }

  void Store(std::string_view name, const Tensor& value) {
    if (FormOf(value) != Form()) {
      Fail(ErrorCode::kInvalidArgument, "persistent ", Quoted(name),
           " must be dense, not ", FormOf(value));
    }
    variables.insert_or_assign(std::string(name),
                               Variable{value.type(), value, {}});
    ++generation;
  }

  Turn::Turns turns;
  std::map<std::string, Variable, std::less<>> variables;
  uint64_t generation = 0;

  // Those that have passed their turn on, and still read the values.
  std::mutex readers_mutex;
  std::condition_variable readers_gone;
  int readers = 0;
};

Scope::Scope() : state_(std::make_unique<State>()) {}
Scope::~Scope() = default;

bool Scope::Has(std::string_view name) const {
  const ScopeLease lease(*this, ScopeLease::Use::kRead);
  return state_->variables.contains(name);
}

std::vector<std::string> Scope::Names() const {
  const ScopeLease lease(*this, ScopeLease::Use::kRead);
  std::vector<std::string> names;
  names.reserve(state_->variables.size());
  for (const auto& [name, variable] : state_->variables) names.push_back(name);
  return names;
}

Tensor Scope::Get(std::string_view name) const {
  ScopeLease lease(*this, ScopeLease::Use::kRead);
  const CurrentCopy copy = state_->FindHere(name).Current();
  lease.AdmitReaders();
  return copy.Read();
}

void Scope::Set(std::string_view name, const Tensor& value) {
  ScopeLease(*this).Set(name, value);
}

ScopeLease::ScopeLease(const Scope& scope, Use use)
    : ScopeLease(scope, use, [] {}) {}

ScopeLease::ScopeLease(const Scope& scope, Use use, FunctionRef<void()> check)
    : state_(*scope.state_),
      use_(use),
      turn_(std::in_place, state_.turns, check) {
  if (use == Use::kRead) return;
  // No new reader gets in meanwhile, since this has the turn.
  std::unique_lock lock(state_.readers_mutex);
  while (state_.readers > 0) {
    check();
    state_.readers_gone.wait_for(lock, Turn::kBetweenChecks);
  }
}

ScopeLease::~ScopeLease() {
  if (turn_) return;
  const std::scoped_lock lock(state_.readers_mutex);
  if (--state_.readers == 0) state_.readers_gone.notify_one();
}

void ScopeLease::AdmitReaders() {
  if (use_ != Use::kRead || !turn_) return;
  {
    const std::scoped_lock lock(state_.readers_mutex);
    ++state_.readers;
  }
  turn_.reset();
}

uint64_t ScopeLease::generation() const { return state_.generation; }

Tensor ScopeLease::Get(std::string_view name) const {
  return state_.FindHere(name).Read();
}

void ScopeLease::Set(std::string_view name, const Tensor& value) {
  state_.Store(name, value.Clone());
}

void ScopeLease::Declare(const Persistent& persistent) {
  if (!state_.variables.contains(persistent.name)) {
    // Shared, since the host's copy is never written, and models are large.
    state_.Store(persistent.name, persistent.initial);
  }
  const TensorType& type = state_.Find(persistent.name).type;
  if (type != persistent.initial.type()) {
    Fail(ErrorCode::kInvalidArgument, "the scope has ", Quoted(persistent.name),
         " as ", type, ", but the program declares ",
         persistent.initial.type());
  }
}

void* ScopeLease::Locate(std::string_view name,
                         const std::shared_ptr<Device>& device) {
  Variable& variable = state_.FindHere(name);
  const size_t bytes = variable.type.bytes();
  auto replica = variable.Find(device.get());
  if (replica == variable.replicas.end()) {
    replica = variable.replicas.insert(
        replica, Replica{device, Buffer(device->allocator(), bytes)});
  }
  if (!replica->current) {
    ++state_.generation;
    if (!variable.host) variable.host = variable.Read();
    if (bytes > 0) {
      device->Upload(replica->buffer.data(), variable.host->data(), bytes);
    }
    replica->current = true;
  }
  return replica->buffer.data();
}

bool ScopeLease::IsHere(std::string_view name) const {
  return state_.Find(name).IsHere();
}

void ScopeLease::MarkWritten(std::string_view name,
                             std::span<const Device* const> devices) {
  Variable& variable = state_.Find(name);
  if (devices.empty() && variable.host) ++state_.generation;
  variable.host.reset();
  for (Replica& replica : variable.replicas) {
    const bool written =
        std::ranges::find(devices, replica.device.get()) != devices.end();
    if (replica.current && !written) {
      replica.current = false;
      ++state_.generation;
    }
  }
}

void ScopeLease::Release(const Device& device) noexcept {
  ++state_.generation;
  for (auto& [name, variable] : state_.variables) {
    const auto replica = variable.Find(&device);
    if (replica == variable.replicas.end()) continue;
    if (!variable.host && replica->current &&
        std::ranges::count_if(variable.replicas, &Replica::current) == 1) {
      try {
        variable.host = variable.Read();
      } catch (const std::exception&) {
        continue;
      }
    }
    variable.replicas.erase(replica);
  }
}

}  // namespace weft
