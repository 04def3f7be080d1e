#include "heap/window_set.hpp"

#include <algorithm>

namespace isopool::detail {

std::shared_ptr<OwnedHeap> WindowSet::make_window(std::uint64_t capacity) {
  constexpr std::uint64_t largest = std::uint64_t{64} << 30;  // many must fit into one address space
  capacity = std::min({capacity, largest, os::memory_file_size_limit()});
  auto window =
      std::make_shared<OwnedHeap>(std::max(capacity / os::page_granule, std::uint64_t{1}) * os::page_granule);
  const os::LockGuard lock(mutex_);
  // A place is reused and never moved, so `trim` misses no window.
  const auto place = std::ranges::find_if(windows_, &std::weak_ptr<OwnedHeap>::expired);
  (place != windows_.end() ? *place : windows_.emplace_back()) = window;
  return window;
}

Deadline WindowSet::trim(Clock::time_point now) noexcept {
  Deadline next = never;
  for (std::size_t index = 0;; ++index) {
    std::shared_ptr<OwnedHeap> window;
    {
      const os::LockGuard lock(mutex_);
      if (index == windows_.size()) return next;
      window = windows_[index].lock();
    }
    if (window) next = std::min(next, window->trim(now));
  }
}

}  // namespace isopool::detail
