#include "weft/platform/cgroup.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

namespace weft {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// Reads the limit that one group's folder sets.
using Reader = double (*)(const std::string& folder, bool v2);

// In cores. "No limit" is spelled "max" in v2 and -1 in v1.
double ReadQuota(const std::string& folder, bool v2) {
  double quota = 0;
  double period = 0;
  if (v2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kUnlimited;
}

// In bytes. "No limit" is spelled "max" in v2 and nearly 2^63 in v1.
double ReadMemory(const std::string& folder, bool v2) {
  double bytes = 0;
  std::ifstream(folder + (v2 ? "/memory.max" : "/memory.limit_in_bytes")) >>
      bytes;
  return bytes > 0 && bytes < 0x1p62 ? bytes : kUnlimited;
}

// A container often has its own group mounted as the top one, while /proc gives
// the full path. Walking up to the top covers that too.
double TightestAbove(const std::string& mount, std::string group, bool v2,
                     Reader read) {
  double limit = read(mount, v2);
  for (; group.starts_with('/'); group.resize(group.rfind('/'))) {
    limit = std::min(limit, read(mount + group, v2));
  }
  return limit;
}

double Tightest(const std::string& root, const std::string& controller,
                Reader read) {
  const std::string mount = root + "/sys/fs/cgroup";
  double limit = kUnlimited;

  // Each line is "id:controllers:group"; v2 lists no controllers.
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') &&
         std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (controllers.empty()) {
      limit = std::min(limit, TightestAbove(mount, group, true, read));
    } else if (("," + controllers + ",").find("," + controller + ",") !=
               std::string::npos) {
      limit = std::min(
          limit, TightestAbove(mount + "/" + controller, group, false, read));
    }
  }
  return limit;
}

}  // namespace

std::optional<int> CgroupCoreLimit(const std::string& root) {
  const double cores = Tightest(root, "cpu", ReadQuota);
  if (cores >= std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(std::ceil(cores));
}

std::optional<size_t> CgroupMemoryLimit(const std::string& root) {
  const double bytes = Tightest(root, "memory", ReadMemory);
  if (bytes == kUnlimited) return std::nullopt;
  return static_cast<size_t>(bytes);
}

}  // namespace weft
