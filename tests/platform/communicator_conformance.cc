#include "weft/tests/platform/communicator_conformance.h"

#include <algorithm>
#include <ranges>

#include "weft/platform/error.h"
#include "weft/tests/support/processes.h"
#include "weft/tests/support/sanitizer.h"

namespace weft {
namespace {

std::vector<std::vector<Place>> PlacesByProcess(std::string_view lists) {
  std::vector<std::vector<Place>> places;
  for (const auto& list : std::views::split(lists, '|')) {
    places.push_back(ParsePlaces(std::string_view(list.begin(), list.end())));
  }
  return places;
}

size_t CountRanks(std::string_view lists) {
  size_t ranks = 0;
  for (const auto& own : PlacesByProcess(lists)) ranks += own.size();
  return ranks;
}

}  // namespace

Ranks::Ranks(std::string_view lists, ProcessGroup* group,
             Compressor* compressor, const SimFaults& faults)
    : pool(group ? 2 : 3) {
  const std::vector<std::vector<Place>> lists_of = PlacesByProcess(lists);
  const int self = group ? group->rank() : 0;
  const auto own = OpenDevices(lists_of[self], 1, faults);
  std::vector<Place> places;
  std::vector<int> processes;
  for (int process = 0; process < std::ssize(lists_of); ++process) {
    for (size_t i = 0; i < lists_of[process].size(); ++i) {
      places.push_back(lists_of[process][i]);
      processes.push_back(process);
      devices.push_back(process == self ? own[i] : nullptr);
    }
  }
  communicator = group ? OpenCommunicator(own, pool, *group, places, processes,
                                          conformance::kPatience, compressor)
                       : OpenCommunicator(own, pool);
}

conformance::Subject Ranks::subject() const {
  // NCCL does not add in rank order, and processes add their own first.
  return {*communicator, devices,
          communicator->name() != "nccl" &&
              std::ranges::count(devices, nullptr) == 0};
}

void CommunicatorConformance::SetUp() {
  try {
    for (const auto& own : PlacesByProcess(GetParam())) OpenDevices(own, 1);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnavailable) throw;
    GTEST_SKIP() << error.what();
  }
}

void CommunicatorConformance::Expect(
    void (*rule)(const conformance::Subject&)) {
  const std::string& lists = GetParam();
  const auto processes = static_cast<int>(PlacesByProcess(lists).size());
  if (processes == 1) return rule(Ranks(lists, nullptr).subject());
  OnProcesses(processes, [&](const std::shared_ptr<ProcessGroup>& group) {
    rule(Ranks(lists, group.get()).subject());
  });
}

TEST_P(CommunicatorConformance, RunsEveryKindFromEveryRoot) {
  Expect(conformance::RunsEveryKindFromEveryRoot);
}

TEST_P(CommunicatorConformance, TakesEqualShards) {
  Expect(conformance::TakesEqualShards);
}

TEST_P(CommunicatorConformance, CopiesBetweenEveryPairOfRanks) {
  Expect(conformance::CopiesBetweenEveryPairOfRanks);
}

TEST_P(CommunicatorConformance, TakesEveryTypeAndReduction) {
  Expect(conformance::TakesEveryTypeAndReduction);
}

TEST_P(CommunicatorConformance, AcceptsEmptyShardsAndValues) {
  Expect(conformance::AcceptsEmptyShardsAndValues);
}

TEST_P(CommunicatorConformance, WorksInPlace) {
  Expect(conformance::WorksInPlace);
}

TEST_P(CommunicatorConformance, MovesValuesLargerThanAnyScratch) {
  if (kSanitized && CountRanks(GetParam()) > 2) {
    GTEST_SKIP() << "too slow under a sanitizer";
  }
  Expect(conformance::MovesValuesLargerThanAnyScratch);
}

TEST_P(CommunicatorConformance, RunsAGroupOfMixedKindsAndSizes) {
  Expect(conformance::RunsAGroupOfMixedKindsAndSizes);
}

TEST_P(CommunicatorConformance, NanWinsMinimaAndMaxima) {
  Expect(conformance::NanWinsMinimaAndMaxima);
}

TEST_P(CommunicatorConformance, RepeatsItsBits) {
  Expect([](const conformance::Subject& ranks) {
    // NCCL does not promise it.
    if (ranks.communicator.name() == "nccl") GTEST_SKIP();
    conformance::RepeatsItsBits(ranks);
  });
}

}  // namespace weft
