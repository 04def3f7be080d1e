#pragma once

#include "isopool/detail/codec/registration.hpp"
#include "isopool/detail/codec/task_registration.hpp"

/// Lets process pools run a function. Write it at namespace scope, after the function's declaration:
///
///     ISOPOOL_TASK(is_prime);
///     ISOPOOL_TASK(geometry::Mesh::area<float, 3>);
///     ISOPOOL_TASK(static_cast<int (*)(int)>(overloaded));
///
/// Registering a function more than once, as a header does, is harmless.
#define ISOPOOL_TASK(...)                                                                           \
  ISOPOOL_DETAIL_BEGIN_COUNTED ISOPOOL_DETAIL_TASK(ISOPOOL_DETAIL_JOIN(isopool_task_, __COUNTER__), \
                                                   #__VA_ARGS__, __VA_ARGS__) ISOPOOL_DETAIL_END_COUNTED
