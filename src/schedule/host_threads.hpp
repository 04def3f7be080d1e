#pragma once

#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <exception>
#include <list>
#include <mutex>

#include "future/event_count.hpp"
#include "os/thread.hpp"
#include "schedule/host_queues.hpp"

namespace isopool::detail {

/// The threads on which a pool runs host functions. Each function that has calls gets one to itself, so a
/// slow one delays no other. They are started one at a time, only when none is free, and last as long as the
/// pool.
class HostThreads {
 public:
  HostThreads(Scheduler& scheduler, HostQueues& queues) noexcept : scheduler_(scheduler), queues_(queues) {}

  /// Wakes or starts a thread if a function needs one. May let go of the lock meanwhile.
  void do_upkeep() noexcept ISOPOOL_LOCKED {
    while (queues_.has_ready() && searching_ == 0) idle_.empty() ? start_thread() : wake_thread();
  }
  /// The pool is drained, so the threads end.
  void finish() noexcept ISOPOOL_LOCKED {
    while (!idle_.empty()) wake_thread();
  }
  void join() noexcept ISOPOOL_UNLOCKED;

 private:
  struct HostThread : boost::intrusive::list_base_hook<> {
    EventCount wakeup;
    os::Thread handle;
  };

  void wake_thread() noexcept ISOPOOL_LOCKED;
  void start_thread() noexcept ISOPOOL_LOCKED;
  void run(HostThread& self) noexcept ISOPOOL_UNLOCKED;
  /// Works through the function's turn. With an error it refuses the calls. `self` is null on another thread.
  void serve(HostCallable& function, HostThread* self,
             const std::exception_ptr& error = {}) noexcept ISOPOOL_UNLOCKED;
  void sleep(Wait wait) noexcept ISOPOOL_UNLOCKED;

  Scheduler& scheduler_;
  HostQueues& queues_;
  boost::intrusive::list<HostThread> idle_ ISOPOOL_GUARDED_BY(pool_lock);  // the last has the warmest caches
  std::size_t searching_ ISOPOOL_GUARDED_BY(pool_lock) = 0;  // threads that have been woken or started
  std::mutex join_mutex_;
  std::mutex threads_mutex_;  // guards the next
  std::list<HostThread> threads_;
};

}  // namespace isopool::detail
