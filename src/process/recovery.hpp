#pragma once

#include <memory>
#include <optional>

#include "process/collector.hpp"
#include "process/dispatcher.hpp"

namespace isopool::detail {

/// Accounts for the calls that a death, overwritten shared memory or a broken pool would otherwise leave
/// open.
class Recovery {
 public:
  Recovery(Scheduler& scheduler, Supervisor& supervisor, Collector& collector) noexcept
      : scheduler_(scheduler), supervisor_(supervisor), collector_(collector) {}

  /// Settles or gives back what the worker held, as `blame` says, and removes it. `status` is as from
  /// waitpid, or nothing if it never ran. Destroy the result outside the lock.
  [[nodiscard]] std::unique_ptr<WorkerProcess> handle_death(WorkerProcess& worker, std::optional<int> status,
                                                            Clock::time_point now) noexcept ISOPOOL_LOCKED;
  /// Deals with any damaged claim that has been found in that lane.
  void check(Dispatcher& dispatcher) noexcept ISOPOOL_LOCKED {
    while (dispatcher.calls.needs_audit()) audit(dispatcher);
  }
  /// Breaks the pool if the supervisor has given up.
  void check_for_breakdown(Dispatcher& pool_lane) noexcept ISOPOOL_LOCKED;

 private:
  static void take_back_unclaimed(WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  void report_cut_clean_up(const WorkerProcess& worker, int status) noexcept ISOPOOL_LOCKED;
  void settle_lost(PostedCall& call, WorkerProcess& worker, int status,
                   Clock::time_point now) noexcept ISOPOOL_LOCKED;
  void audit(Dispatcher& dispatcher) noexcept ISOPOOL_LOCKED;
  void match_damaged_claim(WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  /// Fails the calls that wait in the queue of a lost lane.
  void empty_queue(Dispatcher& dispatcher) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  Supervisor& supervisor_;
  Collector& collector_;
};

}  // namespace isopool::detail
