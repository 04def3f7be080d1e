#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "future/event_count.hpp"
#include "os/mutex.hpp"

namespace isopool::detail {

/// Wakes the reader of a map. That of a pipeline sleeps on the last map's, so each passes its news on.
class MapSignal {
 public:
  [[nodiscard]] Wait watch(Deadline deadline = never) noexcept { return changed_.watch(deadline); }

  void notify() noexcept {
    changed_.notify();
    if (!has_follower_.load(std::memory_order_relaxed)) return;
    const os::LockGuard lock(mutex_);
    follower_->notify();
  }

  void forward_to(std::shared_ptr<MapSignal> follower) noexcept {
    {
      const os::LockGuard lock(mutex_);
      follower_.swap(follower);
      has_follower_.store(true, std::memory_order_relaxed);
    }
    // A `notify()` that comes after this sees the flag, and the caller sees the news of one that came before.
    changed_.notify();
  }

 private:
  EventCount changed_;
  std::atomic<bool> has_follower_ = false;
  os::Mutex mutex_;
  std::shared_ptr<MapSignal> follower_ ISOPOOL_GUARDED_BY(mutex_);
};

}  // namespace isopool::detail
