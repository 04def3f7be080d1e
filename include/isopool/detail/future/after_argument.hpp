// The argument that after() returns.
#pragma once

#include "isopool/detail/types/type_kinds.hpp"
#include "isopool/future.hpp"

namespace isopool::detail {

template <class T>
struct After {
  Future<T> future;
};

template <class T>
inline constexpr bool is_after = is_instance_of<T, After>;

}  // namespace isopool::detail
