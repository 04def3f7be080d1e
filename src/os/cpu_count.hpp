#pragma once

#include <filesystem>
#include <optional>

namespace isopool::os {

[[nodiscard]] int cpus_in_affinity_mask();

/// The tightest CPU quota of this process's cgroups and their ancestors, rounded up. `root` stands for "/".
[[nodiscard]] std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

}  // namespace isopool::os
