#include "os/exit_lock.hpp"

#include <gnu/libc-version.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

#include "os/glibc.hpp"
#include "os/modules.hpp"

namespace isopool::os {
namespace {

constinit pthread_t main_thread = 0;  // unknown if another thread has loaded this library

[[gnu::constructor(101)]] void note_main_thread() {
  if (thread_id() == ::getpid()) main_thread = ::pthread_self();
}

}  // namespace

HeldExitLock::HeldExitLock() {
  if (::strverscmp(::gnu_get_libc_version(), "2.41") < 0) return;
  for (const Module& module : loaded_modules().modules) {
    // In a static program the same memory holds the user's variables, which must not be taken for a lock.
    if (module.file_name() != "libc.so.6") continue;
    const Module::Segment& variables = module.segments.back();
    for (std::uintptr_t address = variables.begin / alignof(Lock) * alignof(Lock);
         address + sizeof(Lock) <= variables.begin + variables.size; address += alignof(Lock)) {
      auto* const lock = reinterpret_cast<Lock*>(address);
      const pthread_t owner = __atomic_load_n(&lock->owner, __ATOMIC_RELAXED);
      if (owner == 0 || (owner != ::pthread_self() && owner != main_thread)) continue;
      const int state = __atomic_load_n(&lock->state, __ATOMIC_RELAXED);
      if ((state == 1 || state == 2) && __atomic_load_n(&lock->depth, __ATOMIC_RELAXED) > 0)
        candidates_.push_back(lock);
    }
  }
}

void HeldExitLock::release_in_child() const noexcept {
  for (Lock* const lock : candidates_) *lock = {};
}

}  // namespace isopool::os
