#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "future/event_count.hpp"
#include "future/sleeper.hpp"

namespace isopool::detail::mpi {

/// Paces a loop that asks MPI for news. MPI has nothing to sleep on: its blocking calls spin a core.
class Backoff {
 public:
  /// Long enough for the answer to a tiny task, since the shortest sleep costs about as much.
  static constexpr std::chrono::microseconds eager{200};
  /// A sleep is this part of the silence so far, and so delays news by that part at most.
  static constexpr int sleep_divisor = 32;
  /// A sleep and the look after it cost 30 µs of CPU on a virtual machine, where sleeps of 1 ms took 3% of a
  /// core.
  static constexpr Clock::duration shortest_sleep = std::chrono::microseconds(100);
  static constexpr Clock::duration longest_sleep = std::chrono::milliseconds(4);

  void note_news() noexcept { last_news_ = Clock::now(); }
  [[nodiscard]] Clock::duration silence() const noexcept { return Clock::now() - last_news_; }

  /// Ends early if the wait is over.
  void pause(Wait wait, Clock::duration limit = longest_sleep) const noexcept {
    const Clock::time_point now = Clock::now();
    if (now - last_news_ < eager) {
      ::sched_yield();
      return;
    }
    wait.deadline = now + std::min(std::max((now - last_news_) / sleep_divisor, shortest_sleep), limit);
    const Sleeper sleeper(&wait);  // the pools say whether a message is to come
    sleep_on(wait);
  }

 private:
  Clock::time_point last_news_ = Clock::now();
};

}  // namespace isopool::detail::mpi
