// These functions wait for many futures, from any mix of pools and promises. A future that appears twice
// counts once.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <utility>
#include <vector>

#include "isopool/detail/future/completed_futures.hpp"
#include "isopool/detail/future/completions.hpp"
#include "isopool/future.hpp"

namespace isopool {

/// Says when `wait` returns.
enum class ReturnWhen : std::uint8_t {
  /// Every future is done.
  all_completed,
  /// Any future is done.
  first_completed,
  /// Any future has failed, or all are done. A cancelled future has not failed.
  first_exception,
};

/// `wait` returns its futures in these two groups.
template <class T>
struct WaitResult {
  /// These futures have succeeded, failed or been cancelled.
  std::vector<Future<T>> done;
  /// These futures were still pending or running.
  std::vector<Future<T>> not_done;
};

/// Waits until `when` holds or the timeout expires, and returns a WaitResult. It does not throw for the
/// timeout.
template <detail::FutureRange Futures>
auto wait(Futures&& futures, ReturnWhen when = ReturnWhen::all_completed, Timeout timeout = {}) {
  using T = detail::ValueOfFutures<Futures>;
  WaitResult<T> result;
  for (detail::CoreRef& core : detail::wait_for(detail::cores_of(futures), when, timeout)) {
    auto& side = core->is_settled() ? result.done : result.not_done;
    side.push_back(detail::future_of<T>(std::move(core)));
  }
  return result;
}

template <detail::FutureRange Futures>
auto wait(Futures&& futures, Timeout timeout) {
  return isopool::wait(futures, ReturnWhen::all_completed, timeout);
}

template <class T>
WaitResult<T> wait(std::initializer_list<Future<T>> futures, ReturnWhen when = ReturnWhen::all_completed,
                   Timeout timeout = {}) {
  return isopool::wait(std::views::all(futures), when, timeout);
}

template <class T>
WaitResult<T> wait(std::initializer_list<Future<T>> futures, Timeout timeout) {
  return isopool::wait(futures, ReturnWhen::all_completed, timeout);
}

/// Returns an input range that yields the futures that are already done, and then the others as they finish.
/// The timeout counts from this call. When it expires, reading throws TimeoutError and the range ends.
template <detail::FutureRange Futures>
auto as_completed(Futures&& futures, Timeout timeout = {}) {
  return detail::CompletedFutures<detail::ValueOfFutures<Futures>>(detail::cores_of(futures), timeout);
}

template <class T>
auto as_completed(std::initializer_list<Future<T>> futures, Timeout timeout = {}) {
  return detail::CompletedFutures<T>(detail::cores_of(futures), timeout);
}

}  // namespace isopool
