#pragma once

#include <cstddef>

namespace isopool::detail {

template <class... Types>
struct TypeList {
  static constexpr std::size_t size = sizeof...(Types);
};

template <class... Left, class... Right>
TypeList<Left..., Right...> operator+(TypeList<Left...>, TypeList<Right...>);

/// One list of the types of all those lists.
template <class... Lists>
using Concatenated = decltype((TypeList<>() + ... + Lists()));

}  // namespace isopool::detail
