// std::atomic::wait has no deadline and does not cross processes.
#pragma once

#include <atomic>
#include <climits>
#include <cstdint>

#include "os/clock.hpp"

namespace isopool::os {

using FutexWord = std::atomic<std::uint32_t>;

enum class FutexScope : bool { process, shared };

/// Sleeps if `word` still holds `expected`. May return for no reason.
void futex_wait(const FutexWord& word, std::uint32_t expected, FutexScope scope,
                Clock::time_point deadline = Clock::time_point::max()) noexcept;

void futex_wake(const FutexWord& word, FutexScope scope, int count = INT_MAX) noexcept;

}  // namespace isopool::os
