// What every Communicator must do. weft's tests hold its own to these rules,
// and CheckCommunicator() an embedder's. Each throws if it is broken.

#ifndef WEFT_PLATFORM_CONFORMANCE_COMMUNICATOR_RULES_H_
#define WEFT_PLATFORM_CONFORMANCE_COMMUNICATOR_RULES_H_

#include <chrono>
#include <memory>
#include <span>

#include "weft/platform/communicator.h"
#include "weft/platform/device.h"
#include "weft/platform/process_group.h"

namespace weft::conformance {

// So long that the cause is a hang.
inline constexpr std::chrono::seconds kPatience{60};

// One process's end of a communicator.
struct Subject {
  int size() const { return static_cast<int>(devices.size()); }

  // Runs a group of collectives to its end.
  void Run(std::span<const Collective> group) const;

  Communicator& communicator;
  std::span<const std::shared_ptr<Device>> devices;  // Null in other processes.

  // The contract leaves the order open, but most of weft's own promise this.
  bool adds_in_rank_order = false;

  // If given, the processes meet before each group, so that none is left
  // waiting in the communicator for one that has seen a fault.
  ProcessGroup* processes = nullptr;
};

void RunsEveryKindFromEveryRoot(const Subject& ranks);
void TakesEqualShards(const Subject& ranks);
void CopiesBetweenEveryPairOfRanks(const Subject& ranks);
void TakesEveryTypeAndReduction(const Subject& ranks);
void AcceptsEmptyShardsAndValues(const Subject& ranks);
void WorksInPlace(const Subject& ranks);
void MovesValuesLargerThanAnyScratch(const Subject& ranks);
void RunsAGroupOfMixedKindsAndSizes(const Subject& ranks);
void NanWinsMinimaAndMaxima(const Subject& ranks);
void RepeatsItsBits(const Subject& ranks);

}  // namespace weft::conformance

#endif  // WEFT_PLATFORM_CONFORMANCE_COMMUNICATOR_RULES_H_
