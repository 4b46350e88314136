// Checks that a program gives the interpreter's answer on many devices. weft
// must take an op's axis labels on trust, so use this on each op that you add:
//
//   const VerifyReport report = Verify(program, feeds, {}, {.executor = mine});
//   if (report.difference) std::cerr << ToString(*report.difference);
//
// Thread-safe. It opens executors and Scopes of its own, and keeps no argument.

#ifndef WEFT_FRAMEWORK_VERIFY_H_
#define WEFT_FRAMEWORK_VERIFY_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "weft/framework/parallel_executor.h"

namespace weft {

struct VerifyReport {
  struct Setting {
    std::vector<Place> devices;
    ReduceStrategy reduce;
    uint64_t seed;
  };

  struct Difference {
    Setting setting;
    std::string op;  // The first in the program whose output differs.
    std::string variable;
    std::string detail;  // "element 3 is 0.5, not 0.25".
  };

  std::vector<Setting> agreed;

  // No setting is tried after the first that differs.
  std::optional<Difference> difference;
};

// "sim:0,sim:1 with all_reduce and seed 2".
std::string ToString(const VerifyReport::Setting& setting);
std::string ToString(const VerifyReport::Difference& difference);

struct VerifyOptions {
  // If it names no devices: 1, 2, 3 and 8 of cpu and of sim, leaving out counts
  // that are too low for what the program pins. On sim, its seed is the first
  // of three. `strategies` replaces its own.
  ExecutorOptions executor = {};

  std::vector<ReduceStrategy> strategies = {ReduceStrategy::kAllReduce,
                                            ReduceStrategy::kReduce};

  // Called after each setting that agrees. It may throw, to stop early.
  std::function<void(const VerifyReport::Setting&)> on_agreement = {};
};

// Takes one step from the persistents' initial values, and compares `fetches`
// (by default, the outputs) and the updated persistents. Rounding is no
// difference, even where later ops amplify it. Throws what a step throws.
VerifyReport Verify(const Program& program, const TensorMap& feeds,
                    const std::vector<std::string>& fetches = {},
                    const VerifyOptions& options = {});

}  // namespace weft

#endif  // WEFT_FRAMEWORK_VERIFY_H_
