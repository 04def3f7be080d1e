#include "os/usage.hpp"

#include "os/clock.hpp"

namespace isopool::os {
namespace {

std::chrono::nanoseconds to_duration(const timeval& span) noexcept {
  return std::chrono::seconds(span.tv_sec) + std::chrono::microseconds(span.tv_usec);
}

rusage usage_of(int whom) noexcept {
  rusage usage{};
  ::getrusage(whom, &usage);
  return usage;
}

}  // namespace

Usage Usage::from(const rusage& usage) noexcept {
  return {.cpu_time = to_duration(usage.ru_utime) + to_duration(usage.ru_stime),
          .peak_memory = static_cast<std::size_t>(usage.ru_maxrss) << 10};
}

Usage Usage::of_this_process() noexcept { return from(usage_of(RUSAGE_SELF)); }

Usage Usage::of_children() noexcept { return from(usage_of(RUSAGE_CHILDREN)); }

OtherThreadsUsage OtherThreadsUsage::now() noexcept {
  return {usage_of(RUSAGE_SELF).ru_nvcsw - usage_of(RUSAGE_THREAD).ru_nvcsw,
          read_clock(CLOCK_PROCESS_CPUTIME_ID) - thread_cpu_time()};
}

bool OtherThreadsUsage::is_idle_since(const OtherThreadsUsage& before) const noexcept {
  constexpr std::chrono::milliseconds noise{1};  // the two clocks are read one after the other
  return switches == before.switches && cpu_time - before.cpu_time < noise;
}

std::chrono::nanoseconds thread_cpu_time() noexcept { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace isopool::os
