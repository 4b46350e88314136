// The share of the machine that a container was given.

#ifndef WEFT_PLATFORM_CGROUP_H_
#define WEFT_PLATFORM_CGROUP_H_

#include <cstddef>
#include <optional>
#include <string>

namespace weft {

// The tightest CPU quota on this process's cgroup (v1 or v2) and those above
// it, rounded up to whole cores. /proc and /sys are looked for under `root`.
std::optional<int> CgroupCoreLimit(const std::string& root = "");

// The same for memory, in bytes, swap aside.
std::optional<size_t> CgroupMemoryLimit(const std::string& root = "");

}  // namespace weft

#endif  // WEFT_PLATFORM_CGROUP_H_
