#pragma once

#include <chrono>
#include <stdexcept>

namespace isopool {

/// A span of time on the steady clock. The default is never.
class Timeout {
 public:
  constexpr Timeout() noexcept = default;

  /// Rounds up and saturates: a negative span is zero, and one past 292 years is never.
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

  [[nodiscard]] constexpr bool is_never() const noexcept { return span_ == std::chrono::nanoseconds::max(); }
  [[nodiscard]] constexpr std::chrono::nanoseconds duration() const noexcept { return span_; }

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
