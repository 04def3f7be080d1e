#include "isopool/detail/future/exit_delay.hpp"

#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "future/event_count.hpp"
#include "future/watched_wait.hpp"
#include "os/fork.hpp"
#include "os/glibc.hpp"
#include "os/modules.hpp"

namespace isopool::detail {
namespace {

constinit std::atomic<std::size_t> exit_delays = 0;
constinit EventCount exit_delays_ended;
constinit thread_local bool has_begun_exit = false;

/// exit() destroys its thread's thread-local objects before any static one, whatever the order of
/// construction.
struct ExitWaiter {
  ~ExitWaiter() {
    if (epoch != os::process_epoch()) return;  // a forked child has the count, but not the jobs
    has_begun_exit = true;
    for (WatchedWait watch(UserWait::Purpose::exit, nullptr);;) {
      const Wait wait = exit_delays_ended.watch();
      if (exit_delays == 0) return;
      watch.sleep(wait, nullptr);
    }
  }

  std::uint32_t epoch = os::process_epoch();
};

}  // namespace

bool ExitDelay::watch_if_static(const void* pool) {
  // Globals are constructed on the main thread. A pool's own thread, which may call exit() too, must not
  // wait.
  if (os::thread_id() != ::getpid()) return false;
  // Most pools are local variables, a little way up this stack. That spares them the loader's lock.
  constexpr std::uintptr_t nearby = std::uintptr_t{64} << 10;
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (reinterpret_cast<std::uintptr_t>(pool) - frame < nearby || os::loaded_modules().find(pool) == nullptr)
    return false;
  thread_local const ExitWaiter waiter;
  return waiter.epoch == os::process_epoch();
}

bool ExitDelay::may_be_exiting() noexcept { return has_begun_exit || os::thread_id() != ::getpid(); }

void ExitDelay::begin() noexcept {
  if (!std::exchange(is_active_, true)) ++exit_delays;
}

void ExitDelay::count_down() noexcept {
  if (--exit_delays == 0) exit_delays_ended.notify();
}

}  // namespace isopool::detail
