#pragma once

#include <chrono>
#include <stdexcept>

namespace isopool {

/// A Timeout is a time limit, measured on the steady clock.
class Timeout {
 public:
  /// Makes a timeout that never expires.
  constexpr Timeout() noexcept = default;

  /// Converts any duration, rounding up to a nanosecond. A negative duration becomes zero, and one of more
  /// than 292 years never expires.
  template <class Rep, class Period>
  constexpr Timeout(std::chrono::duration<Rep, Period> span) {  // NOLINT(*-explicit-*)
    const std::chrono::duration<long double, std::nano> exact = span;
    if (exact.count() != exact.count()) throw std::invalid_argument("isopool: a timeout cannot be NaN");
    if (exact <= exact.zero()) {
      span_ = {};
    } else if (exact < span_) {
      span_ = std::chrono::ceil<std::chrono::nanoseconds>(exact);
    }
  }

  /// Returns true if this timeout never expires.
  [[nodiscard]] constexpr bool is_never() const noexcept { return span_ == std::chrono::nanoseconds::max(); }
  /// Returns the limit, which is `nanoseconds::max()` if it never expires.
  [[nodiscard]] constexpr std::chrono::nanoseconds duration() const noexcept { return span_; }

  /// Timeouts compare by length.
  friend constexpr auto operator<=>(Timeout, Timeout) = default;

 private:
  std::chrono::nanoseconds span_ = std::chrono::nanoseconds::max();
};

namespace detail {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline constexpr Deadline never = Deadline::max();
inline constexpr Deadline at_once{};

constexpr Deadline deadline_after(Clock::time_point start, Timeout timeout) noexcept {
  return timeout.duration() >= never - start ? never : start + timeout.duration();
}

inline Deadline deadline_after(Timeout timeout) noexcept {
  return timeout.is_never() ? never : deadline_after(Clock::now(), timeout);
}

inline bool has_passed(Deadline deadline) noexcept { return deadline != never && Clock::now() >= deadline; }

}  // namespace detail
}  // namespace isopool
