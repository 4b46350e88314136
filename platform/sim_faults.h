// Failures for `sim` devices to stage, so that the handling of them can be
// tested. Each happens once, and is counted from 0 over all of an executor's
// sim devices, from when they are opened.
//
// A plain value, which the executor copies; any number of threads may read one
// that none is changing.

#ifndef WEFT_PLATFORM_SIM_FAULTS_H_
#define WEFT_PLATFORM_SIM_FAULTS_H_

#include <cstdint>
#include <optional>

namespace weft {

struct SimFaults {
  // This allocation fails with kOutOfMemory.
  std::optional<int64_t> allocation = {};

  // This piece of queued work, a kernel or a copy, fails with kFailed.
  std::optional<int64_t> work = {};
};

}  // namespace weft

#endif  // WEFT_PLATFORM_SIM_FAULTS_H_
