// Times contenders side by side. They take turns, so that a machine whose speed
// drifts treats them alike.

#ifndef WEFT_TOOLS_BENCH_TIMING_H_
#define WEFT_TOOLS_BENCH_TIMING_H_

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>
#include <vector>

namespace weft::bench {

using Contender = std::function<void()>;

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

inline double Seconds(const Contender& contender) {
  const auto start = std::chrono::steady_clock::now();
  contender();
  const auto end = std::chrono::steady_clock::now();
  return std::chrono::duration<double>(end - start).count();
}

// The median of a few runs in a row, after one that wakes threads and fills
// caches.
inline double SecondsInTurn(const Contender& contender) {
  constexpr double kTurnSeconds = 0.015;
  constexpr size_t kMinRuns = 3;
  // The last contender's idle threads may still be spinning.
  std::this_thread::sleep_for(std::chrono::milliseconds(3));
  contender();
  std::vector<double> runs;
  for (double spent = 0; spent < kTurnSeconds || runs.size() < kMinRuns;) {
    spent += runs.emplace_back(Seconds(contender));
  }
  return Median(runs);
}

// Each contender's median turn.
inline std::vector<double> Race(const std::vector<Contender>& contenders) {
  constexpr int kRounds = 7;
  std::vector<std::vector<double>> turns(contenders.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      turns[i].push_back(SecondsInTurn(contenders[i]));
    }
  }
  std::vector<double> seconds(contenders.size());
  std::ranges::transform(turns, seconds.begin(), Median);
  return seconds;
}

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_TIMING_H_
