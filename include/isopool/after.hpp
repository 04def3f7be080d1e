#pragma once

#include <utility>

#include "isopool/detail/future/after_argument.hpp"
#include "isopool/future.hpp"

namespace isopool {

/// Stands for the future's value as an argument of `submit`, so that the task starts once that value is
/// ready. If the future fails or is cancelled, the task ends in the same way without running. A move-only
/// value is moved out of its future, and a `Future<void>` passes no argument.
template <class T>
[[nodiscard]] detail::After<T> after(Future<T> future) {
  if (!future.valid()) detail::throw_invalid_future();
  return {std::move(future)};
}

}  // namespace isopool
