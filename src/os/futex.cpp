#include "os/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace isopool::os {
namespace {

int futex_operation(int base, FutexScope scope) {
  return scope == FutexScope::process ? base | FUTEX_PRIVATE_FLAG : base;
}

}  // namespace

void futex_wait(const FutexWord& word, std::uint32_t expected, FutexScope scope,
                Clock::time_point deadline) noexcept {
  const timespec until = to_timespec(deadline.time_since_epoch());
  ::syscall(SYS_futex, &word, futex_operation(FUTEX_WAIT_BITSET, scope), expected,
            deadline == Clock::time_point::max() ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(const FutexWord& word, FutexScope scope, int count) noexcept {
  ::syscall(SYS_futex, &word, futex_operation(FUTEX_WAKE, scope), count);
}

}  // namespace isopool::os
