#pragma once

#include <algorithm>

#include "future/event_count.hpp"
#include "thread/thread_slots.hpp"

namespace isopool::detail {

/// The loop of the thread that sees to a thread pool's deadlines, long chunks and requests to shut down,
/// however busy the workers are.
class Timer {
 public:
  Timer(Scheduler& scheduler, ThreadSlots& slots) noexcept : scheduler_(scheduler), slots_(slots) {}

  /// Returns once the pool is drained.
  void run() noexcept ISOPOOL_UNLOCKED;

  [[nodiscard]] Deadline next_deadline() const noexcept ISOPOOL_LOCKED {
    return std::min(scheduler_.next_deadline(), slots_.next_check());
  }
  /// Call this before each unlock, so that the thread wakes in time.
  void update_alarm() noexcept ISOPOOL_LOCKED {
    if (alarm_ == at_once || (next_deadline() >= alarm_ && !scheduler_.is_drained())) return;
    alarm_ = at_once;
    wake();
  }
  /// Async-signal-safe.
  void wake() noexcept { wakeup_.notify(); }

 private:
  void hand_over_deferred_work() noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  ThreadSlots& slots_;
  EventCount wakeup_;
  Deadline alarm_ ISOPOOL_GUARDED_BY(pool_lock) = at_once;
};

}  // namespace isopool::detail
