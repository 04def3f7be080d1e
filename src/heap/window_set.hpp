#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "heap/owned_heap.hpp"
#include "os/mutex.hpp"

namespace isopool::detail {

/// The windows of one pool's sandboxed workers. Any thread may use it.
class WindowSet {
 public:
  /// Each has that many bytes, or as many as the system lets a file have. Throws std::system_error.
  [[nodiscard]] std::shared_ptr<OwnedHeap> make_window(std::uint64_t capacity);
  /// As `Heap::trim`, for them all.
  Deadline trim(Clock::time_point now) noexcept;

 private:
  os::Mutex mutex_;
  std::vector<std::weak_ptr<OwnedHeap>> windows_ ISOPOOL_GUARDED_BY(mutex_);
};

}  // namespace isopool::detail
