#include "os/fork.hpp"

#include <pthread.h>

namespace isopool::os {
namespace {

constinit std::uint32_t epoch = 0;  // written only in a new child, which has one thread
constinit Mutex held_across_forks;

[[gnu::constructor(101)]] void watch_forks() {
  ::pthread_atfork([] { held_across_forks.lock(); }, [] { held_across_forks.unlock(); },
                   [] {
                     ++epoch;
                     held_across_forks.unlock();
                   });
}

}  // namespace

std::uint32_t process_epoch() noexcept { return epoch; }

Mutex& global_mutex() noexcept { return held_across_forks; }

}  // namespace isopool::os
