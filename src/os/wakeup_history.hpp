#pragma once

#include <atomic>
#include <utility>

#include "os/clock.hpp"
#include "os/idle_history.hpp"

namespace isopool::os {

/// Learns whether a pool's workers are woken only now and then. A thread that waits for such a worker had
/// better sleep at once: it would spin for all the time that the worker takes to wake, perhaps on its CPU.
class WakeupHistory {
 public:
  /// One thread at a time may call this.
  void note_wakeup() noexcept {
    const Clock::time_point now = Clock::now();
    history_.note_sleep(now - std::exchange(last_wakeup_, now));
    history_.note_work();
    is_rare_.store(!history_.does_spinning_pay(), std::memory_order_relaxed);
  }
  /// Whether the latest wake-ups have all been far apart. True once for each. Any thread may ask.
  [[nodiscard]] bool take_rare_wakeup() noexcept {
    return is_rare_.load(std::memory_order_relaxed) && is_rare_.exchange(false, std::memory_order_relaxed);
  }

 private:
  IdleHistory history_;
  Clock::time_point last_wakeup_;
  std::atomic<bool> is_rare_ = false;
};

}  // namespace isopool::os
