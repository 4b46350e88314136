#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "weft/platform/backends.h"
#include "weft/platform/conformance/communicator_rules.h"
#include "weft/platform/conformance/conformance.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

using conformance::kPatience;
using conformance::Subject;

constexpr auto kRules =
    std::to_array<std::pair<std::string_view, void (*)(const Subject&)>>({
        {"run every kind from every root",
         conformance::RunsEveryKindFromEveryRoot},
        {"take equal shards", conformance::TakesEqualShards},
        {"copy between every pair of ranks",
         conformance::CopiesBetweenEveryPairOfRanks},
        {"take every type and reduction",
         conformance::TakesEveryTypeAndReduction},
        {"accept empty shards and values",
         conformance::AcceptsEmptyShardsAndValues},
        {"work in place", conformance::WorksInPlace},
        {"move large values", conformance::MovesValuesLargerThanAnyScratch},
        {"run a group of mixed kinds and sizes",
         conformance::RunsAGroupOfMixedKindsAndSizes},
        {"let NaN win minima and maxima", conformance::NanWinsMinimaAndMaxima},
        {"give all ranks the same bits each time", conformance::RepeatsItsBits},
    });

// By rank, with nulls for those of other processes.
std::vector<std::shared_ptr<Device>> OpenRanks(const std::vector<Place>& places,
                                               ProcessGroup* processes) {
  std::vector<std::shared_ptr<Device>> devices = OpenDevices(places, 0);
  if (processes == nullptr) return devices;
  // A byte for each device.
  const std::vector<std::string> counts = processes->Meet(
      "counting devices", std::string(places.size(), '.'), kPatience);
  for (int process = 0; process < processes->size(); ++process) {
    if (process == processes->rank()) continue;
    devices.insert(
        process < processes->rank() ? devices.begin() : devices.end(),
        counts[process].size(), nullptr);
  }
  return devices;
}

void CheckRules(const Subject& subject) {
  for (const auto& [rule, check] : kRules) {
    try {
      check(subject);
    } catch (...) {
      RethrowWithContext(StrCat("the communicator ",
                                Quoted(subject.communicator.name()), " must ",
                                rule));
    }
  }
  if (subject.processes)
    subject.processes->Meet("ending the check", {}, kPatience);
}

}  // namespace

void CheckCommunicator(Communicator& communicator,
                       const std::vector<Place>& devices,
                       ProcessGroup* processes) try {
  if (processes) processes->ClearFailure();
  const auto ranks = OpenRanks(devices, processes);
  if (std::ranges::any_of(devices, IsAsynchronous) && !communicator.stream()) {
    Fail(ErrorCode::kFailed, "the communicator ", Quoted(communicator.name()),
         " must have a stream, since a device has streams");
  }
  CheckRules(
      {.communicator = communicator, .devices = ranks, .processes = processes});
} catch (const Error& error) {
  if (processes) processes->ShareFailure(error, kPatience);
  throw;
}

}  // namespace weft
