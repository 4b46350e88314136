#include "weft/platform/cgroup.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

namespace weft {
namespace {

constexpr double kUnlimited = std::numeric_limits<int>::max();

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

// A container often has its own group mounted as the top one, while /proc gives
// the full path. Walking up to the top covers that too.
double TightestQuota(const std::string& mount, std::string group, bool v2) {
  double cores = ReadQuota(mount, v2);
  for (; group.starts_with('/'); group.resize(group.rfind('/'))) {
    cores = std::min(cores, ReadQuota(mount + group, v2));
  }
  return cores;
}

}  // namespace

std::optional<int> CgroupCoreLimit(const std::string& root) {
  const std::string mount = root + "/sys/fs/cgroup";
  double cores = kUnlimited;

  // Each line is "id:controllers:group"; v2 lists no controllers.
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') &&
         std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (controllers.empty()) {
      cores = std::min(cores, TightestQuota(mount, group, true));
    } else if (("," + controllers + ",").find(",cpu,") != std::string::npos) {
      cores = std::min(cores, TightestQuota(mount + "/cpu", group, false));
    }
  }
  if (cores >= kUnlimited) return std::nullopt;
  return static_cast<int>(std::ceil(cores));
}

}  // namespace weft
