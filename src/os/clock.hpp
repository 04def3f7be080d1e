#pragma once

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <span>

namespace isopool::os {

using Clock = std::chrono::steady_clock;

inline std::chrono::nanoseconds read_clock(clockid_t clock) noexcept {
  timespec time{};
  ::clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// The steady clock as of the kernel's last tick: up to 10 ms behind, and several times cheaper to read.
inline Clock::time_point coarse_now() noexcept {
  return Clock::time_point(read_clock(CLOCK_MONOTONIC_COARSE));
}

inline timespec to_timespec(std::chrono::nanoseconds span) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(span);
  return {.tv_sec = seconds.count(), .tv_nsec = (span - seconds).count()};
}

/// `poll`, with a deadline. Signal handlers may end it early.
inline int poll_until(std::span<pollfd> watched, Clock::time_point deadline) noexcept {
  const timespec span = to_timespec(std::max(deadline - Clock::now(), Clock::duration::zero()));
  return ::ppoll(watched.data(), watched.size(), deadline == Clock::time_point::max() ? nullptr : &span,
                 nullptr);
}

}  // namespace isopool::os
