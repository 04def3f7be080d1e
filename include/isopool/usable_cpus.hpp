#pragma once

namespace isopool {

/// How many CPUs this process can keep busy: its affinity mask, cut down to its cgroup's quota
/// (version 1 or 2, rounded up). At least 1.
[[nodiscard]] int usable_cpus();

}  // namespace isopool
