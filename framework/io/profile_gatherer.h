// Brings the Profiles of a job's processes to rank 0, as one on one clock.
//
//   ProfileGatherer gatherer(*group, timeout);
//   for (...) executor.Run(feeds, {}, {.profile = &profile});
//   if (auto all = gatherer.Gather(profile)) SaveProfile("steps.json", *all);
//
// The constructor and Gather() take rounds of the group, so every process calls
// them. Both compare the processes' clocks, which shows how those drift
// between.
//
// For one thread at a time. The group must outlive it.

#ifndef WEFT_FRAMEWORK_IO_PROFILE_GATHERER_H_
#define WEFT_FRAMEWORK_IO_PROFILE_GATHERER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/framework/core/profile.h"
#include "weft/platform/process_group.h"

namespace weft {

class ProfileGatherer {
 public:
  // `group` must outlive it. `timeout` is for each round.
  ProfileGatherer(ProcessGroup& group, ProcessGroup::Seconds timeout);

  // Returns a profile in rank 0 only. Each process must have recorded the same
  // steps in its `profile`, and no others.
  std::optional<Profile> Gather(const Profile& profile);

 private:
  // At `own_ns`, rank 0's clock was `offset_ns` ahead of this process's.
  struct Reading {
    int64_t own_ns;
    int64_t offset_ns;
  };

  Reading CompareClocks();
  std::vector<std::string> ToRankZero(const std::string& text);

  ProcessGroup& group_;
  const ProcessGroup::Seconds timeout_;
  const Reading first_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_IO_PROFILE_GATHERER_H_
