#include "worker/memory_limit.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <exception>

#include "os/error.hpp"
#include "os/own_memory.hpp"

namespace isopool::detail {
namespace {

/// Some systems accept the limit and ignore it.
bool is_data_limit_enforced(const rlimit& current) noexcept {
  const rlimit one_byte{1, current.rlim_max};
  ::setrlimit(RLIMIT_DATA, &one_byte);
  // Not through a sanitizer's mmap(), which would need memory of its own.
  const long address =
      ::syscall(SYS_mmap, nullptr, 1L, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);
  ::setrlimit(RLIMIT_DATA, &current);
  return address == -1;
}

}  // namespace

MemoryLimit::MemoryLimit(std::size_t allowance, bool looks_rarely)
    : allowance_(allowance), looks_rarely_(looks_rarely) {
  if (allowance == 0) return;
  ::getrlimit(RLIMIT_DATA, &inherited_);
  const rlim_t used = os::own_memory().data;
  const rlim_t wanted = used + std::min<rlim_t>(allowance, RLIM_INFINITY - used);
  limit_ = {std::min(wanted, inherited_.rlim_cur), inherited_.rlim_max};
  if (!is_data_limit_enforced(inherited_)) throw NotEnforced();
  if (::setrlimit(RLIMIT_DATA, &limit_) != 0) throw os::system_error("set memory_limit");
}

void MemoryLimit::set_baseline() {
  if (allowance_ != 0) baseline_ = os::own_memory().data;
}

bool MemoryLimit::has_outgrown(std::size_t expected) noexcept {
  if (looks_rarely_) {
    // A look takes as long as three round trips. In this time a task fills less than a megabyte.
    constexpr std::chrono::microseconds pause{100};
    const Clock::time_point now = Clock::now();
    if (now < next_look_) return false;
    next_look_ = now + pause;
  }
  try {
    return os::own_memory().data > expected + allowance_ / 4;
  } catch (const std::exception&) {
    return true;  // tasks have used up the descriptors too
  }
}

void MemoryLimit::lift() const noexcept { ::setrlimit(RLIMIT_DATA, &inherited_); }

void MemoryLimit::restore() const noexcept { ::setrlimit(RLIMIT_DATA, &limit_); }

}  // namespace isopool::detail
