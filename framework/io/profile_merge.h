// Makes one Profile of those that a job's processes recorded of the same steps.
// It only computes: ProfileGatherer brings them together.

#ifndef WEFT_FRAMEWORK_IO_PROFILE_MERGE_H_
#define WEFT_FRAMEWORK_IO_PROFILE_MERGE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "weft/framework/core/profile.h"

namespace weft::io {

// When a process entered a round and left it, on its own clock.
struct Stay {
  int64_t entered_ns = 0;
  int64_t left_ns = 0;
};

// What to add to a time on one process's clock to get the reference's, given
// both's stays in the same rounds. Neither leaves a round before the other has
// entered it, which bounds the answer from both sides. It is 0 if that fits, as
// on one host, and otherwise in the middle.
int64_t ClockOffset(std::span<const Stay> own, std::span<const Stay> reference);

struct ProcessProfile {
  Profile profile;  // It passes Check().
  std::string host;

  // For each of its runs, what to add to the run's times to put them on a clock
  // that all processes share.
  std::vector<int64_t> origins_ns;
};

// `parts` are by rank. The result has the steps that all of them kept. A step
// or run lasts from when the first process began it until the first ended it,
// or until its last event if that is later. Throws kInvalidArgument if the
// parts are not of the same steps.
Profile MergeProfiles(std::span<const ProcessProfile> parts);

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_PROFILE_MERGE_H_
