#pragma once

#include <sys/wait.h>

#include <csignal>
#include <cstdint>

namespace isopool::detail {

/// Why the parent has had a worker killed.
enum class KillReason : std::uint8_t {
  none,
  cancelled,
  task_timeout,
  start_timeout,
  exit_timeout,
  damaged,
  deadlock
};

/// Whether a worker with that wait status ended of its task's time limit. It may have crashed within the
/// limit, and been reported only after it.
[[nodiscard]] constexpr bool has_timed_out(KillReason reason, int status) noexcept {
  return reason == KillReason::task_timeout && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

}  // namespace isopool::detail
