#include "weft/details/processes/peers.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "weft/details/processes/message.h"

namespace weft::details {
namespace {

// What a process says of each persistent.
enum Holding : char { kHas = 1, kWants = 2 };

// Each value in a round has a copy on the host. Beyond this, more of them would
// take memory and save no time.
constexpr size_t kBytesPerRound = size_t{16} << 20;

// A persistent on its way from `root` to the processes that want it.
struct Delivery {
  std::string name;
  int root;
  bool wanted_here;
  Tensor value;
};

void Deliver(ProcessGroup& group, std::span<Delivery> deliveries,
             ScopeLease& scope, Peers::Seconds timeout) {
  std::vector<std::vector<void*>> addresses(deliveries.size(),
                                            std::vector<void*>(group.size()));
  std::vector<Collective> broadcasts;
  for (Delivery& delivery : deliveries) {
    const std::span<void*> by_rank = addresses[broadcasts.size()];
    by_rank[group.rank()] = delivery.value.data();
    broadcasts.push_back({.kind = Collective::Kind::kBroadcast,
                          .dtype = DataType::kUint8,
                          .root = delivery.root,
                          .count = static_cast<int64_t>(delivery.value.bytes()),
                          .bounds = {},
                          .inputs = by_rank.subspan(delivery.root, 1),
                          .outputs = by_rank});
  }
  group.Run(broadcasts, timeout);
  for (const auto& [name, root, wanted_here, value] : deliveries) {
    if (!wanted_here || root == group.rank()) continue;
    // Setting a value discards the devices' copies of it.
    if (!scope.IsHere(name) || scope.Get(name) != value) scope.Set(name, value);
  }
}

}  // namespace

Peers::Peers(ProcessGroup& group, const Program& program, Fingerprint settings,
             std::span<const Place> devices, Seconds timeout)
    : group_(group), program_(program) {
  settings.Add(program);
  program_hash_ = settings.hash();

  MessageWriter writer;
  writer.Number(program_hash_);
  for (Place place : devices) {
    writer.Number(static_cast<int>(place.backend)).Number(place.index);
  }
  const std::vector<std::string> messages =
      group.Meet("opening an executor", writer.bytes(), timeout);

  topology_.process = group.rank();
  for (int rank = 0; rank < group.size(); ++rank) {
    MessageReader reader(messages[rank]);
    if (reader.Number() != program_hash_) {
      settings.FailToAgree(group, "programs or settings", timeout);
    }
    while (!reader.done()) {
      topology_.places.push_back({static_cast<Backend>(reader.Number()),
                                  static_cast<int>(reader.Number())});
      topology_.processes.push_back(rank);
    }
  }
}

Fingerprint Peers::FingerprintOf(const Request& request,
                                 const CachedPlan& plan) const {
  Fingerprint fingerprint;
  // They may have the same executors, and yet be calling different ones.
  fingerprint.Add(StrCat("the program with hash ", program_hash_));
  fingerprint.Add(StrCat("the fetches ", Quoted(Join(request.fetches))));
  for (const auto& [name, part] : request.parts) {
    fingerprint.Add(StrCat("the feed ", Quoted(name), " as ",
                           plan.deciding.contains(name)
                               ? Summarize(part)
                               : ToString(part.type())));
  }
  for (const Form& form : request.arrangement.forms) {
    fingerprint.Add(StrCat("a feed that is ", form));
  }
  for (const auto& [name, layout] : request.arrangement.layouts) {
    fingerprint.Add(StrCat("the feed ", Quoted(name), " as ", layout, " at ",
                           layout.bounds));
  }
  fingerprint.Add(plan.bound->plan());
  return fingerprint;
}

// At every step, since each process may find another plan in its cache.
void Peers::StartStep(const CachedPlan& plan, ScopeLease& scope,
                      Seconds timeout) {
  const std::set<std::string> lacking = plan.bound->Lacking(scope);
  MessageWriter writer;
  writer.Number(plan.fingerprint.hash()).Number(std::ssize(lacking));
  bool any_lacks = false;
  for (const std::string& message :
       group_.Meet("starting a step", writer.bytes(), timeout)) {
    MessageReader reader(message);
    if (reader.Number() != plan.fingerprint.hash()) {
      plan.fingerprint.FailToAgree(group_, "plans", timeout);
    }
    any_lacks |= reader.Number() > 0;
  }
  if (any_lacks) Bring(lacking, scope, timeout);
}

void Peers::BroadcastPersistents(ScopeLease& scope, Seconds timeout) {
  std::set<std::string> all;
  for (const Persistent& persistent : program_.persistents()) {
    all.insert(persistent.name);
  }
  Bring(all, scope, timeout);
}

void Peers::Bring(const std::set<std::string>& wanted, ScopeLease& scope,
                  Seconds timeout) {
  std::string own;
  for (const Persistent& persistent : program_.persistents()) {
    own += static_cast<char>((scope.IsHere(persistent.name) ? kHas : 0) |
                             (wanted.contains(persistent.name) ? kWants : 0));
  }
  const std::vector<std::string> all =
      group_.Meet("finding the persistents", own, timeout);

  std::vector<Delivery> deliveries;
  size_t bytes = 0;
  for (size_t p = 0; p < own.size(); ++p) {
    const auto first_that = [&](Holding holding) {
      const auto says = [&](const std::string& of) {
        return p < of.size() && (of[p] & holding) != 0;
      };
      return static_cast<int>(std::ranges::find_if(all, says) - all.begin());
    };
    if (first_that(kWants) == group_.size()) continue;
    const Persistent& persistent = program_.persistents()[p];
    const std::string& name = persistent.name;
    const int root = first_that(kHas);
    if (root == group_.size()) {
      Fail(ErrorCode::kUnavailable, "no process has ", Quoted(name));
    }
    deliveries.push_back({name, root, wanted.contains(name),
                          root == group_.rank()
                              ? scope.Get(name)
                              : Tensor(persistent.initial.type())});
    bytes += deliveries.back().value.bytes();
    if (bytes >= kBytesPerRound) {
      Deliver(group_, deliveries, scope, timeout);
      deliveries.clear();
      bytes = 0;
    }
  }
  Deliver(group_, deliveries, scope, timeout);
  // Storing a value can fail too.
  group_.Meet("receiving the persistents", {}, timeout);
}

}  // namespace weft::details
