// An executor's meetings with its counterparts in the other processes. Every
// process makes the same calls, inside Together(). For one thread at a time.

#ifndef WEFT_DETAILS_PROCESSES_PEERS_H_
#define WEFT_DETAILS_PROCESSES_PEERS_H_

#include <cstdint>
#include <set>
#include <span>
#include <string>

#include "weft/details/plan_cache.h"
#include "weft/details/processes/fingerprint.h"
#include "weft/details/topology.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/scope_lease.h"
#include "weft/platform/process_group.h"

namespace weft::details {

class Peers {
 public:
  using Seconds = ProcessGroup::Seconds;

  // Learns the others' devices, and throws kInvalidArgument unless all have
  // the same `program` and `settings`. `group` and `program` must outlive it.
  Peers(ProcessGroup& group, const Program& program, Fingerprint settings,
        std::span<const Place> devices, Seconds timeout);

  const Topology& topology() const { return topology_; }

  // For a plan that has just been made.
  Fingerprint FingerprintOf(const Request& request,
                            const CachedPlan& plan) const;

  // Throws kInvalidArgument unless all are about to run the same plan, and
  // brings to each `scope` what that plan lacks there.
  void StartStep(const CachedPlan& plan, ScopeLease& scope, Seconds timeout);

  // Gives each persistent the value that it has in the lowest rank with one.
  void BroadcastPersistents(ScopeLease& scope, Seconds timeout);

 private:
  void Bring(const std::set<std::string>& wanted, ScopeLease& scope,
             Seconds timeout);

  ProcessGroup& group_;
  const Program& program_;
  Topology topology_;
  int64_t program_hash_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_PROCESSES_PEERS_H_
