// How when_all makes one future of many.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/future/completions.hpp"
#include "isopool/future.hpp"

namespace isopool::detail {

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

}  // namespace isopool::detail
