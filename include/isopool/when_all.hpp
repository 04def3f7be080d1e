#pragma once

#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/future/completions.hpp"
#include "isopool/future.hpp"

namespace isopool {

namespace detail {

/// Stores the values of `inputs`, which have all succeeded, in `output`.
using GatherValues = void (*)(std::vector<CoreRef>& inputs, FutureCore& output);

void join_futures(std::vector<CoreRef> inputs, std::unique_ptr<FutureCore, ReleaseProducer> output,
                  GatherValues gather);

template <class T>
using Joined = std::conditional_t<std::is_void_v<T>, void, std::vector<Stored<T>>>;

template <class T>
void gather_values(std::vector<CoreRef>& inputs, FutureCore& output) {
  [[maybe_unused]] auto& values = static_cast<FutureState<Joined<T>>&>(output).value.emplace();
  if constexpr (!std::is_void_v<T>) {
    values.reserve(inputs.size());
    for (CoreRef& input : inputs) values.push_back(*detail::result_off_stack(future_of<T>(std::move(input))));
  }
}

}  // namespace detail

/// A future of all the values, in the order given (of `void` for void futures). It ends as the first
/// of them to fail or be cancelled does, without waiting for the others. A duplicate counts once.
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
