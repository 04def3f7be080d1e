#pragma once

#include "isopool/detail/future/backend.hpp"
#include "os/futex.hpp"
#include "os/spinner.hpp"

namespace isopool::detail {

/// Sleeps until that time at the latest, and may return for no reason.
void sleep_once(const Wait& wait, Deadline until) noexcept;

/// Sleeps until the wait is over or its deadline passes, and says whether it is over.
bool sleep_on(const Wait& wait) noexcept;

/// Spins for a short while, or until the wait is over.
void spin_on(const Wait& wait, os::Spinner spinner = os::Spinner()) noexcept;

/// Tells waiting threads that something has changed. A waiter calls `watch()`, then looks at the state,
/// then waits: a `notify()` at any point after the first step ends the wait.
class EventCount {
 public:
  [[nodiscard]] Wait watch(Deadline deadline = never) noexcept {
    return {word_, word_.load(std::memory_order_acquire), deadline};
  }

  void notify() noexcept {
    if ((word_.fetch_add(2, std::memory_order_acq_rel) & Wait::sleeper) == 0) return;
    word_.fetch_and(~Wait::sleeper, std::memory_order_relaxed);
    os::futex_wake(word_, os::FutexScope::process);
  }

 private:
  os::FutexWord word_ = 0;
};

}  // namespace isopool::detail
