#include "weft/platform/conformance/communicator_rules.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <thread>
#include <vector>

#include "weft/platform/conformance/trial.h"
#include "weft/platform/error.h"
#include "weft/platform/tuning.h"

namespace weft::conformance {
namespace {

constexpr auto kKinds = {Kind::kCopy,      Kind::kBroadcast,    Kind::kScatter,
                         Kind::kGather,    Kind::kAllGather,    Kind::kReduce,
                         Kind::kAllReduce, Kind::kReduceScatter};

void Finish(Stream* stream) {
  if (stream == nullptr) return;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  const std::unique_ptr<Event> end = stream->NewEvent(false);
  stream->Record(*end);
  while (!end->Done()) {
    stream->ThrowIfFailed();
    if (std::chrono::steady_clock::now() > deadline) {
      stream->Abort();
      Fail(ErrorCode::kTimeout, "the collective did not finish");
    }
    std::this_thread::yield();
  }
  stream->ThrowIfFailed();
}

void CheckGroup(const Subject& ranks, const std::vector<Case>& cases) {
  std::deque<Trial> trials;
  std::vector<Collective> group;
  group.reserve(cases.size());
  for (const Case& test : cases) {
    group.push_back(
        trials.emplace_back(test, ranks.devices, !ranks.adds_in_rank_order)
            .collective());
  }
  ranks.Run(group);
  for (const Trial& trial : trials) trial.Check();
}

// `base`, `base` + 1 and so on.
std::vector<int64_t> Uneven(int ranks, int64_t base) {
  std::vector<int64_t> widths(ranks);
  for (int64_t& width : widths) width = base++;
  return widths;
}

}  // namespace

void Subject::Run(std::span<const Collective> group) const {
  if (processes) processes->Meet("checking a communicator", {}, kPatience);
  communicator.Run(group);
  Finish(communicator.stream());
}

void RunsEveryKindFromEveryRoot(const Subject& ranks) {
  for (Kind kind : kKinds) {
    for (int root = 0; root < ranks.size(); ++root) {
      for (int64_t outer : {1, 3}) {
        CheckGroup(ranks, {{kind, Uneven(ranks.size(), 37), outer, root}});
      }
    }
  }
}

void TakesEqualShards(const Subject& ranks) {
  for (Kind kind : kKinds) {
    for (int64_t outer : {1, 3}) {
      CheckGroup(ranks,
                 {{kind, std::vector<int64_t>(ranks.size(), 19), outer}});
    }
  }
}

void CopiesBetweenEveryPairOfRanks(const Subject& ranks) {
  for (int from = 0; from < ranks.size(); ++from) {
    for (int to = 0; to < ranks.size(); ++to) {
      CheckGroup(ranks, {{Kind::kCopy, Uneven(ranks.size(), 5), 1, from, to}});
    }
  }
}

void TakesEveryTypeAndReduction(const Subject& ranks) {
  for (DataType dtype :
       {DataType::kFloat32, DataType::kFloat64, DataType::kInt64,
        DataType::kInt32, DataType::kInt8, DataType::kUint8, DataType::kBool}) {
    for (Reduction how : {Reduction::kSum, Reduction::kMin, Reduction::kMax}) {
      for (Kind kind : kKinds) {
        CheckGroup(ranks,
                   {{kind, Uneven(ranks.size(), 131), 2, 0, 0, dtype, how}});
      }
    }
  }
}

void AcceptsEmptyShardsAndValues(const Subject& ranks) {
  for (Kind kind : kKinds) {
    for (int holder = 0; holder < ranks.size(); ++holder) {
      std::vector<int64_t> widths(ranks.size());
      widths[holder] = 3;
      CheckGroup(ranks, {{kind, widths, 2}});
    }
    CheckGroup(ranks, {{kind, std::vector<int64_t>(ranks.size()), 2},
                       {kind, Uneven(ranks.size(), 1), 0}});
  }
}

void WorksInPlace(const Subject& ranks) {
  for (Kind kind : {Kind::kBroadcast, Kind::kReduce, Kind::kAllReduce}) {
    for (int root = 0; root < ranks.size(); ++root) {
      CheckGroup(ranks, {{.kind = kind,
                          .widths = Uneven(ranks.size(), 41),
                          .root = root,
                          .in_place = true}});
    }
  }
}

void MovesValuesLargerThanAnyScratch(const Subject& ranks) {
  constexpr int64_t kRows = 3;
  const int64_t width = tuning::kCopyScratchBytes / sizeof(double) / 2;
  for (Kind kind : kKinds) {
    CheckGroup(ranks, {{kind, Uneven(ranks.size(), width / ranks.size() + 1),
                        kRows, ranks.size() - 1, 0, DataType::kFloat64}});
  }
}

void RunsAGroupOfMixedKindsAndSizes(const Subject& ranks) {
  std::vector<Case> cases;
  for (int64_t width : {1, 2500, 0, 7}) {
    for (Kind kind : kKinds) {
      cases.push_back({kind, Uneven(ranks.size(), width), 3, ranks.size() / 2});
    }
  }
  CheckGroup(ranks, cases);
  CheckGroup(ranks, {});
}

void NanWinsMinimaAndMaxima(const Subject& ranks) {
  for (Reduction reduction : {Reduction::kMin, Reduction::kMax}) {
    const Trial trial({Kind::kAllReduce, Uneven(ranks.size(), 100), 1, 0, 0,
                       DataType::kFloat32, reduction, true},
                      ranks.devices, true);
    const Collective& c = trial.collective();
    const float nan = std::numeric_limits<float>::quiet_NaN();
    for (int rank = 0; rank < ranks.size(); ++rank) {
      if (ranks.devices[rank] == nullptr) continue;
      ranks.devices[rank]->Upload(static_cast<float*>(c.outputs[rank]) + rank,
                                  &nan, sizeof(nan));
    }
    ranks.Run({&c, 1});

    std::vector<float> result(ranks.size() + 1);
    for (int rank = 0; rank < ranks.size(); ++rank) {
      if (ranks.devices[rank] == nullptr) continue;
      ranks.devices[rank]->Download(result.data(), c.outputs[rank],
                                    result.size() * sizeof(float));
      for (int i = 0; i <= ranks.size(); ++i) {
        if (std::isnan(result[i]) == (i < ranks.size())) continue;
        Fail(ErrorCode::kFailed, "element ", i, " of rank ", rank, "'s ",
             reduction, " is ", result[i], ", though ",
             i < ranks.size() ? "a" : "no", " term is NaN");
      }
    }
  }
}

void RepeatsItsBits(const Subject& ranks) {
  std::vector<Bytes> sums;
  for (int round = 0; round < 4; ++round) {
    const Trial trial({Kind::kAllReduce, Uneven(ranks.size(), 1000)},
                      ranks.devices, false);
    ranks.Run({&trial.collective(), 1});
    for (Bytes& sum : trial.Outputs()) sums.push_back(std::move(sum));
  }
  if (std::ranges::count(sums, sums[0]) != std::ssize(sums)) {
    Fail(ErrorCode::kFailed, "the same terms gave sums that differ");
  }
}

}  // namespace weft::conformance
