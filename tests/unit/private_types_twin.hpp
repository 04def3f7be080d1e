// Uses the private types of private_types_twin.cpp.
#pragma once

#include <isopool/isopool.hpp>

namespace twin {

[[noreturn]] void throw_unregistered();
/// Throws a ParseError in a worker, and returns the offset that arrives.
long offset_of_parse_error(isopool::ProcessPoolExecutor& pool, long offset);
/// Converts the number to a Scaled, which doubles it.
long read_scaled(isopool::ProcessPoolExecutor& pool, const isopool::Broadcast<long>& number);

}  // namespace twin
