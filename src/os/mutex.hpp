#pragma once

#include <chrono>
#include <optional>

#include "os/futex.hpp"
#include "os/lock_annotations.hpp"

namespace isopool::os {

/// A mutex for sections much shorter than a wake-up: it spins before it sleeps.
class ISOPOOL_LOCK_TYPE Mutex {
 public:
  void lock() noexcept {
    if (!try_lock()) lock_contended(std::nullopt);
  }

  bool try_lock() noexcept {
    std::uint32_t expected = unlocked;
    return state_.compare_exchange_strong(expected, locked, std::memory_order_acquire);
  }

  void unlock() noexcept {
    if (state_.exchange(unlocked, std::memory_order_release) == locked_with_sleepers) {
      futex_wake(state_, FutexScope::process, 1);
    }
  }

 protected:
  static constexpr std::uint32_t unlocked = 0;
  static constexpr std::uint32_t locked = 1;
  static constexpr std::uint32_t locked_with_sleepers = 2;

  void lock_contended(std::optional<Clock::duration> longest_sleep) noexcept;

  FutexWord state_ = unlocked;
};

/// For a lock that is taken very often and never held for long. No thread sleeps on it for more than a
/// millisecond at a time.
class BriefMutex : Mutex {
 public:
  void lock() noexcept {
    if (!try_lock()) lock_contended(std::chrono::milliseconds(1));
  }

  using Mutex::unlock;
  /// Takes no locked instruction, and so may miss a thread that is just going to sleep. Under contention it
  /// is slower than `unlock()`.
  void unlock_by_store() noexcept {
    const bool has_sleepers = state_.load(std::memory_order_relaxed) == locked_with_sleepers;
    state_.store(unlocked, std::memory_order_release);
    if (has_sleepers) futex_wake(state_, FutexScope::process, 1);
  }
};

/// A std::lock_guard that clang's analysis understands.
class ISOPOOL_LOCK_SCOPE LockGuard {
 public:
  explicit LockGuard(Mutex& mutex) noexcept ISOPOOL_ACQUIRES(mutex) : mutex_(mutex) { mutex.lock(); }
  LockGuard(const LockGuard&) = delete;
  LockGuard& operator=(const LockGuard&) = delete;
  ~LockGuard() ISOPOOL_RELEASES() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

}  // namespace isopool::os
