#pragma once

#include <atomic>
#include <cstdint>

#include "os/futex.hpp"
#include "os/lock_annotations.hpp"

namespace isopool::os {

/// A mutex for sections much shorter than a wake-up: it spins before it sleeps. Use it by one of the two
/// names below.
template <bool IsBrief>
class ISOPOOL_LOCK_TYPE BasicMutex {
 public:
  void lock() noexcept {
    if (!try_lock()) lock_contended();
  }

  bool try_lock() noexcept {
    std::uint32_t expected = unlocked;
    return state_.compare_exchange_strong(expected, locked, std::memory_order_acquire);
  }

  void unlock() noexcept { wake_sleeper(state_.exchange(unlocked, std::memory_order_release)); }

  /// Takes no locked instruction. Under contention it is slower than `unlock()`.
  ///
  /// The store erases the mark of a thread that has gone to sleep since the load, so nobody wakes that
  /// thread. It wakes by itself, and then takes the lock or marks it again. Only the holder stores
  /// `unlocked`, so the race never lets two threads in.
  void unlock_by_store() noexcept
    requires IsBrief
  {
    const std::uint32_t before = state_.load(std::memory_order_relaxed);
    state_.store(unlocked, std::memory_order_release);
    wake_sleeper(before);
  }

 private:
  static constexpr std::uint32_t unlocked = 0;
  static constexpr std::uint32_t locked = 1;
  static constexpr std::uint32_t locked_with_sleepers = 2;

  [[gnu::noinline]] void lock_contended() noexcept;
  void wake_sleeper(std::uint32_t before) noexcept {
    if (before == locked_with_sleepers) futex_wake(state_, FutexScope::process, 1);
  }

  FutexWord state_ = unlocked;
};

using Mutex = BasicMutex<false>;
/// For a lock that is taken very often and never held for long. No thread sleeps on it for more than a
/// millisecond at a time, which allows `unlock_by_store()`.
using BriefMutex = BasicMutex<true>;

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
