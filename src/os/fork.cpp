#include "os/fork.hpp"

#include <pthread.h>

namespace isopool::os {
namespace {

constinit std::uint32_t epoch = 0;  // written only in a new child, which has one thread
constinit Mutex guards_loader;
constinit Mutex guards_globals;
constinit Mutex guards_runtime;

void lock_for_fork() noexcept {
  guards_loader.lock();  // first, so that a long wait for it holds up nothing else
  guards_globals.lock();
  guards_runtime.lock();
}

void unlock_after_fork() noexcept {
  guards_runtime.unlock();
  guards_globals.unlock();
  guards_loader.unlock();
}

[[gnu::constructor(101)]] void watch_forks() {
  ::pthread_atfork(&lock_for_fork, &unlock_after_fork, [] {
    ++epoch;
    unlock_after_fork();
  });
}

}  // namespace

std::uint32_t process_epoch() noexcept { return epoch; }

const std::uint32_t* process_epoch_address() noexcept { return &epoch; }

Mutex& global_mutex() noexcept { return guards_globals; }

Mutex& runtime_mutex() noexcept { return guards_runtime; }

Mutex& loader_mutex() noexcept { return guards_loader; }

}  // namespace isopool::os
