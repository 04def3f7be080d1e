#include "os/usage.hpp"

#include <ctime>

namespace isopool::os {
namespace {

std::chrono::nanoseconds to_duration(const timeval& span) noexcept {
  return std::chrono::seconds(span.tv_sec) + std::chrono::microseconds(span.tv_usec);
}

Usage usage_of(int whom) noexcept {
  rusage usage{};
  ::getrusage(whom, &usage);
  return Usage::from(usage);
}

}  // namespace

Usage Usage::from(const rusage& usage) noexcept {
  return {to_duration(usage.ru_utime) + to_duration(usage.ru_stime), static_cast<std::size_t>(usage.ru_maxrss)
                                                                         << 10};
}

Usage Usage::of_this_process() noexcept { return usage_of(RUSAGE_SELF); }

Usage Usage::of_children() noexcept { return usage_of(RUSAGE_CHILDREN); }

OtherThreadsUsage OtherThreadsUsage::now() noexcept {
  rusage all{};
  rusage own{};
  timespec used{};
  ::getrusage(RUSAGE_SELF, &all);
  ::getrusage(RUSAGE_THREAD, &own);
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return {all.ru_nvcsw - own.ru_nvcsw,
          std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec) - thread_cpu_time()};
}

bool OtherThreadsUsage::is_idle_since(const OtherThreadsUsage& before) const noexcept {
  constexpr std::chrono::milliseconds noise{1};  // the two clocks are read one after the other
  return switches == before.switches && cpu_time - before.cpu_time < noise;
}

std::chrono::nanoseconds thread_cpu_time() noexcept {
  timespec used{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

}  // namespace isopool::os
