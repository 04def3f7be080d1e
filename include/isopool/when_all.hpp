#pragma once

#include <initializer_list>
#include <ranges>
#include <utility>
#include <vector>

#include "isopool/detail/future/completions.hpp"
#include "isopool/detail/future/join_futures.hpp"
#include "isopool/future.hpp"

namespace isopool {

/// Returns a future of a vector of all the values, in input order, or a `Future<void>` for futures of `void`.
/// It fails or is cancelled as soon as one of the inputs is. A future that appears twice counts once.
template <detail::FutureRange Futures>
[[nodiscard]] auto when_all(Futures&& futures) {
  using T = detail::ValueOfFutures<Futures>;
  std::vector<detail::CoreRef> inputs = detail::cores_of(futures);
  detail::Producer<detail::Joined<T>> output(new detail::DerivedState<detail::Joined<T>>);
  auto future = detail::FutureAccess::adopt(output.get());
  detail::join_futures(std::move(inputs), std::move(output), &detail::gather_values<T>);
  return future;
}

template <class T>
[[nodiscard]] auto when_all(std::initializer_list<Future<T>> futures) {
  return isopool::when_all(std::views::all(futures));
}

}  // namespace isopool
