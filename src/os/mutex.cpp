#include "os/mutex.hpp"

#include "os/spinner.hpp"

namespace isopool::os {

void Mutex::lock_contended() noexcept {
  for (Spinner spinner; spinner.spin();) {
    if (state_.load(std::memory_order_relaxed) == unlocked && try_lock()) return;
  }
  while (state_.exchange(locked_with_sleepers, std::memory_order_acquire) != unlocked) {
    futex_wait(state_, locked_with_sleepers, FutexScope::process);
  }
}

}  // namespace isopool::os
