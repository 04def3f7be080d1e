#pragma once

#include "isopool/detail/codec/exception_entry.hpp"
#include "isopool/detail/codec/registration.hpp"

/// Lets an exception keep its type when it leaves a worker process. Write it at namespace scope.
///
/// The program rebuilds the exception from its message if the type has such a constructor, and otherwise with
/// its default constructor or `load_construct_data`. It keeps the members that its `serialize()` names. An
/// unregistered class that derives from this type arrives as this type.
#define ISOPOOL_EXCEPTION(...)                                                                            \
  ISOPOOL_DETAIL_BEGIN_COUNTED ISOPOOL_DETAIL_EARLY static const ::isopool::detail::ExceptionRegistration \
  ISOPOOL_DETAIL_JOIN(isopool_exception_, __COUNTER__)(::isopool::detail::exception_entry<__VA_ARGS__>)   \
      ISOPOOL_DETAIL_END_COUNTED
