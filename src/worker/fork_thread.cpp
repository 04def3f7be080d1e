#include "worker/fork_thread.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "os/error.hpp"
#include "os/fork.hpp"
#include "os/glibc.hpp"
#include "os/modules.hpp"
#include "os/proc.hpp"
#include "os/sanitizers.hpp"

namespace isopool::detail {
namespace {

/// Not one of glibc's: it would reuse that of a thread of the host, whose variables an initializer may read.
std::span<std::byte> map_stack(std::size_t usable) {
  const bool is_executable =
      std::ranges::any_of(os::loaded_modules().modules, &os::Module::needs_executable_stack);
  const std::size_t size = os::stack_guard_size + os::gross_stack_size(usable);
  void* const memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE | (is_executable ? PROT_EXEC : 0),
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw os::system_error("map a stack");
  ::mprotect(memory, os::stack_guard_size, PROT_NONE);
  return {static_cast<std::byte*>(memory), size};
}

}  // namespace

std::size_t ForkThread::main_stack_size() noexcept {
  return os::has_thread_sanitizer() ? os::default_stack_size() : std::size_t{8} << 20;
}

ForkThread::ForkThread(std::size_t stack_size) {
  // ThreadSanitizer ends a forked child that starts a thread, so there the main thread forks if it can.
  if (os::has_thread_sanitizer() && os::process_epoch() != 0 && stack_size <= main_stack_size()) return;
  stack_ = map_stack(stack_size);
  try {
    thread_ = os::Thread("isopool-fork", [this] { serve(); }, stack_.subspan(os::stack_guard_size));
  } catch (...) {
    ::munmap(stack_.data(), stack_.size());
    throw;
  }
}

ForkThread::~ForkThread() {
  set_state(ending);
  thread_.join();
  if (!stack_.empty()) ::munmap(stack_.data(), stack_.size());
}

bool ForkThread::run(const std::function<void()>& action) {
  using namespace std::chrono_literals;
  constexpr int most_seconds_asleep = 3;  // a fork may take longer, but does not sleep
  if (!thread_.joinable()) return action(), true;
  action_ = &action;
  set_state(busy);
  for (int seconds_asleep = 0; seconds_asleep != most_seconds_asleep;) {
    const os::Clock::time_point deadline = os::Clock::now() + 1s;
    while (state_ == busy && os::Clock::now() < deadline) {
      os::futex_wait(state_, busy, os::FutexScope::process, deadline);
    }
    if (state_ != busy) return true;
    seconds_asleep = os::is_making_progress(thread_id_) ? 0 : seconds_asleep + 1;
  }
  return false;
}

void ForkThread::serve() {
  thread_id_ = os::thread_id();
  for (;;) {
    while (state_ == idle) os::futex_wait(state_, idle, os::FutexScope::process);
    if (state_ == ending) return;
    (*action_)();
    set_state(idle);
  }
}

void ForkThread::set_state(State state) noexcept {
  state_ = state;
  os::futex_wake(state_, os::FutexScope::process);
}

}  // namespace isopool::detail
