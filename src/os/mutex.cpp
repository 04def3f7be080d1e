#include "os/mutex.hpp"

#include <algorithm>
#include <chrono>

#include "os/spinner.hpp"

namespace isopool::os {

template <bool IsBrief>
void BasicMutex<IsBrief>::lock_contended() noexcept {
  // It never yields: beside a busy worker that would cost a whole time slice, where a sleeper is woken at
  // once.
  constexpr std::chrono::microseconds patience{50};
  constexpr int most_pauses = 256;  // each look takes the cache line from the holder, so they grow rarer
  const Clock::time_point give_up = Clock::now() + patience;
  for (int pauses = 1; Clock::now() < give_up; pauses = std::min(2 * pauses, most_pauses)) {
    if (state_.load(std::memory_order_relaxed) == unlocked && try_lock()) return;
    for (int pause = 0; pause != pauses; ++pause) relax_cpu();
  }
  while (state_.exchange(locked_with_sleepers, std::memory_order_acquire) != unlocked) {
    futex_wait(state_, locked_with_sleepers, FutexScope::process,
               IsBrief ? Clock::now() + std::chrono::milliseconds(1) : Clock::time_point::max());
  }
}

template void BasicMutex<false>::lock_contended() noexcept;
template void BasicMutex<true>::lock_contended() noexcept;

}  // namespace isopool::os
