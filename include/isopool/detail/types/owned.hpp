#pragma once

#include <boost/move/unique_ptr.hpp>

namespace isopool::detail {

/// A unique_ptr for the members and inline functions that every program compiles. The standard one is built
/// on a tuple, and each instance of it costs the compiler five times as much.
template <class T, class Delete = boost::movelib::default_delete<T>>
using Owned = boost::movelib::unique_ptr<T, Delete>;

}  // namespace isopool::detail
