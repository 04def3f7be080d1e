// The CPU time and memory that processes and threads have used.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <chrono>
#include <cstddef>

namespace isopool::os {

struct Usage {
  [[nodiscard]] static Usage from(const rusage& usage) noexcept;
  /// Of all its threads. Async-signal-safe on Linux.
  [[nodiscard]] static Usage of_this_process() noexcept;
  /// Of the children that have been waited for.
  [[nodiscard]] static Usage of_children() noexcept;

  std::chrono::nanoseconds cpu_time{};
  std::size_t peak_memory = 0;  // resident bytes
};

[[nodiscard]] std::chrono::nanoseconds thread_cpu_time() noexcept;

/// What all threads of this process but the calling one have done so far.
struct OtherThreadsUsage {
  [[nodiscard]] static OtherThreadsUsage now() noexcept;
  /// Whether none of them has run since then.
  [[nodiscard]] bool is_idle_since(const OtherThreadsUsage& before) const noexcept;

  long switches = 0;
  std::chrono::nanoseconds cpu_time{};
};

}  // namespace isopool::os
