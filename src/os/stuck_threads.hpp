// What /proc tells of threads that wait for each other.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "os/signals.hpp"

namespace isopool::os {

/// One look at threads that each wait, with no time limit, on a futex that no other process can reach. If two
/// looks are equal, all of them waited for the whole time between, and only a signal handler or a thread that
/// was left out can wake one.
struct StuckThreads {
  friend bool operator==(const StuckThreads&, const StuckThreads&) = default;

  std::size_t count = 0;
  std::uint64_t history = 0;      // changes whenever one of them has run
  SignalSet handled;              // but for faults and glibc's own, which do not come to a thread that waits
  bool are_all_joining = true;    // each waits for a thread's end, which no handler can bring about
  bool waits_for_static = false;  // one waits for a function's static to be constructed
};

/// Returns nothing if any thread may go on, or if /proc does not tell. It leaves out `others`, which are
/// sorted, and the threads of a runtime. A wait on `own_lock` counts as going on.
[[nodiscard]] std::optional<StuckThreads> find_stuck_threads(pid_t process,
                                                             std::span<const pid_t> others = {},
                                                             const void* own_lock = nullptr);

/// Marks the threads that `action` starts as a runtime's, which never run the user's code. They start with
/// signals blocked.
void start_runtime_threads(const std::function<void()>& action);

/// Whether the main thread of that process would run a handler for the signal straight away.
[[nodiscard]] bool would_handle(pid_t process, int signal) noexcept;

}  // namespace isopool::os
