#include "future/event_count.hpp"

namespace isopool::detail {

void sleep_once(const Wait& wait, Deadline until) noexcept {
  const std::uint32_t marked = wait.seen | Wait::sleeper;
  std::uint32_t found = wait.seen & ~Wait::sleeper;
  if (wait.word.compare_exchange_strong(found, marked, std::memory_order_relaxed) || found == marked)
    os::futex_wait(wait.word, marked, os::FutexScope::process, until);
}

bool sleep_on(const Wait& wait) noexcept {
  while (!wait.is_over()) {
    if (has_passed(wait.deadline)) return false;
    sleep_once(wait, wait.deadline);
  }
  return true;
}

void spin_on(const Wait& wait, os::Spinner spinner) noexcept {
  while (!wait.is_over() && !has_passed(wait.deadline) && spinner.spin()) {
  }
}

}  // namespace isopool::detail
