#include "os/cpu_count.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "os/affinity.hpp"
#include "os/fork.hpp"

namespace isopool::os {
namespace {

namespace fs = std::filesystem;

enum class Version : bool { one, two };

bool lists_cpu(const std::string& comma_separated) {
  return ("," + comma_separated + ",").find(",cpu,") != std::string::npos;
}

/// Nothing for "max", -1, or a file that is missing or empty.
std::optional<int> quota_of_group(const fs::path& group, Version version) {
  std::string quota_text, period_text;  // as numbers, a locale that groups digits with spaces would join them
  if (version == Version::two) {
    std::ifstream(group / "cpu.max") >> quota_text >> period_text;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota_text;
    std::ifstream(group / "cpu.cfs_period_us") >> period_text;
  }
  const long long quota = std::atoll(quota_text.c_str());
  const long long period = std::atoll(period_text.c_str());
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<long long>((quota - 1) / period + 1, INT_MAX));
}

/// From lines of "id:controllers:path".
std::optional<fs::path> own_group(const fs::path& root, Version version) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (version == Version::two ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

struct CgroupMount {
  Version version;
  fs::path group;  // the group at its top, which in a container is not the root
  fs::path point;
};

/// From lines of "id parent device group point options... - type source options".
std::vector<CgroupMount> cpu_mounts(const fs::path& root) {
  std::vector<CgroupMount> mounts;
  std::ifstream lines(root / "proc/self/mountinfo");
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string skipped, group, point, type, options;
    fields >> skipped >> skipped >> skipped >> group >> point;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    if (type == "cgroup2") mounts.push_back({Version::two, group, point});
    if (type == "cgroup" && lists_cpu(options)) mounts.push_back({Version::one, group, point});
  }
  return mounts;
}

}  // namespace

int cpus_in_affinity_mask() { return CpuSet::of_program().count(); }

std::optional<int> cgroup_cpu_quota(const fs::path& root) {
  const std::lock_guard lock(runtime_mutex());  // making a stream locks the global locale
  std::optional<int> tightest;
  for (const CgroupMount& mount : cpu_mounts(root)) {
    const auto consider = [&](const fs::path& group) {
      const std::optional<int> quota = quota_of_group(group, mount.version);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    };
    fs::path group = root / mount.point.relative_path();
    consider(group);
    for (const fs::path& step : own_group(root, mount.version).value_or("").lexically_relative(mount.group)) {
      if (step == "..") break;
      consider(group /= step);
    }
  }
  return tightest;
}

}  // namespace isopool::os
