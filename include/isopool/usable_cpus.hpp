#pragma once

namespace isopool {

/// Returns the number of CPUs in this process's affinity mask, lowered to its cgroup quota (v1 or v2, rounded
/// up). The result is at least 1.
[[nodiscard]] int usable_cpus();

}  // namespace isopool
