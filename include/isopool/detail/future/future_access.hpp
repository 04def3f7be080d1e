// How the library reaches a Future's state, and how a continuation gets its value.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "isopool/detail/future/copyable.hpp"
#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/future/store_result.hpp"
#include "isopool/detail/types/off_stack.hpp"

namespace isopool {

template <class T>
class Future;

namespace detail {

[[noreturn]] void throw_invalid_future();

struct FutureAccess {
  /// Takes over the reader's reference that a new state starts with.
  template <class T>
  static Future<T> adopt(FutureState<T>* state) noexcept {
    return Future<T>(state, false);
  }
  template <class T>
  static Future<T> share(FutureState<T>* state) noexcept {
    return Future<T>(state, true);
  }
  template <class T>
  static FutureState<T>& state(const Future<T>& future) {
    return future.state();
  }
};

/// How a continuation gets the value: it is read in place if it can be, and taken otherwise.
template <class F, class T>
using ContinuationArgument = std::conditional_t<Copyable<T> && std::is_invocable_v<F, const T&>, const T&, T>;

template <class F, class T>
struct ContinuationResult : std::invoke_result<F, ContinuationArgument<F, T>> {};
template <class F>
struct ContinuationResult<F, void> : std::invoke_result<F> {};

/// Reads the value as `std::move(future).result()` does.
template <class T>
OffStack<T> result_off_stack(Future<T>&& future) {
  return OffStack<T>([&] { return std::move(future).result(); });
}

/// Calls `function` with the value of a future that has succeeded, or with nothing if that is void.
template <class Result, class T, class F>
void store_continued(auto& slot, Future<T>& future, F&& function) {
  if constexpr (std::is_void_v<T>) {
    detail::store_result<Result>(slot, std::forward<F>(function));
  } else if constexpr (std::is_reference_v<ContinuationArgument<F, T>>) {
    detail::store_result<Result>(slot, std::forward<F>(function), future.result());
  } else {
    detail::store_result<Result>(slot, std::forward<F>(function),
                                 *detail::result_off_stack(std::move(future)));
  }
}

template <class F, class T>
concept Continuation = (std::is_void_v<T> && std::invocable<F>) || std::invocable<F, T>;

}  // namespace detail
}  // namespace isopool
