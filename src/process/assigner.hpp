#pragma once

#include <chrono>
#include <cstddef>
#include <limits>

#include "process/dispatcher.hpp"

namespace isopool::detail {

/// Divides the backlog of a sandboxed pool among its workers. None of those may see another's calls, so each
/// has a queue and a Dispatcher to itself. In any other pool this has no worker, and does nothing.
///
/// A worker gets calls ahead only as fast as it has lately finished them. Those that wait behind a long one
/// are taken back after a tick or two, and go to the others.
class Assigner {
 public:
  static constexpr std::chrono::milliseconds tick{2};

  Assigner(Scheduler& scheduler, Supervisor& supervisor) noexcept
      : scheduler_(scheduler), supervisor_(supervisor), lane_(scheduler.pool_lane()) {}

  /// It is given no more than that many tasks.
  void add(WorkerProcess& worker, std::size_t max_tasks) noexcept ISOPOOL_LOCKED;

  /// These two are as for a Dispatcher.
  void dispatch() noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool try_start(Job& job) noexcept ISOPOOL_LOCKED;

  [[nodiscard]] WorkerList<&WorkerProcess::assigned>& workers() noexcept { return workers_; }
  /// Counts the open calls of all workers.
  [[nodiscard]] std::size_t open() const noexcept {
    std::size_t calls = 0;
    for (const WorkerProcess& worker : workers_) calls += worker.dispatcher->calls.open();
    return calls;
  }

  /// When to call `rebalance()`.
  [[nodiscard]] Deadline next_tick() const noexcept ISOPOOL_LOCKED { return next_tick_; }
  void rebalance(Clock::time_point now) noexcept ISOPOOL_LOCKED;

 private:
  /// Null if none has room for another call.
  [[nodiscard]] WorkerProcess* least_busy() noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool try_assign(const Slice& slice, WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  /// Takes back what a worker is not going to run, and dismisses one that is to run no more.
  void wind_down(WorkerProcess& worker) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  Supervisor& supervisor_;
  Lane& lane_;
  WorkerList<&WorkerProcess::assigned> workers_;
  StartOrder last_posted_ ISOPOOL_GUARDED_BY(pool_lock);
  Deadline next_tick_ ISOPOOL_GUARDED_BY(pool_lock) = never;  // set while any call waits behind another
};

}  // namespace isopool::detail
