#include "weft/platform/memory_limit.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <limits>

#include "weft/platform/cgroup.h"
#include "weft/platform/error.h"

namespace weft {

size_t MemoryLimit() {
  static const size_t limit = [] {
    struct sysinfo machine{};
    if (sysinfo(&machine) != 0) return std::numeric_limits<size_t>::max();
    const size_t memory = machine.totalram * machine.mem_unit;
    return std::min(memory, CgroupMemoryLimit().value_or(memory)) +
           machine.totalswap * machine.mem_unit;
  }();
  return limit;
}

void CheckFitsInMemory(std::string_view what, size_t bytes) {
  if (bytes <= MemoryLimit()) return;
  Fail(ErrorCode::kOutOfMemory, what, " needs ", bytes >> 20,
       " MiB of host memory, and this process can have ", MemoryLimit() >> 20);
}

}  // namespace weft
