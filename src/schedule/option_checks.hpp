// The checks throw std::invalid_argument for a value that is out of range.
#pragma once

#include "isopool/options.hpp"

namespace isopool::detail {

inline constexpr int most_workers = 4096;

void check_max_workers(int workers);
void validate(const PoolOptions& options);
/// Returns the options with what their sandbox implies, if they have one.
[[nodiscard]] PoolOptions with_sandbox_defaults(PoolOptions options);

}  // namespace isopool::detail
