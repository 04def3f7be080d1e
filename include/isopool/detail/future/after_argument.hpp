// The argument that after() returns.
#pragma once

#include "isopool/future.hpp"

namespace isopool::detail {

template <class T>
struct After {
  Future<T> future;
};

template <class T>
inline constexpr bool is_after = false;
template <class T>
inline constexpr bool is_after<After<T>> = true;

}  // namespace isopool::detail
