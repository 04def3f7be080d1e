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
  Recovery(Scheduler& scheduler, Supervisor& supervisor, Dispatcher& dispatcher, Collector& collector,
           ResultLoader& loader) ISOPOOL_LOCKS_UNCHECKED;

  /// Settles or gives back what the worker held, as `blame` says, and removes it. `status` is as from
  /// waitpid, or nothing if it never ran. Destroy the result outside the lock.
  [[nodiscard]] std::unique_ptr<WorkerProcess> handle_death(WorkerProcess& worker, std::optional<int> status,
                                                            Clock::time_point now) noexcept ISOPOOL_LOCKED;
  /// Deals with any damaged claim that has been found, and with a supervisor that has given up.
  void check() noexcept ISOPOOL_LOCKED {
    while (calls_.needs_audit()) audit();
    if (supervisor_.breakdown() && !scheduler_.breakdown()) break_down();
  }

 private:
  void report_cut_clean_up(const WorkerProcess& worker, int status) noexcept ISOPOOL_LOCKED;
  void lose_actor(WorkerProcess& worker, int status, Clock::time_point now) noexcept ISOPOOL_LOCKED;
  void settle_lost(CallTable& calls, PostedCall& call, WorkerProcess& worker, int status,
                   Clock::time_point now) noexcept ISOPOOL_LOCKED;
  void audit() noexcept ISOPOOL_LOCKED;
  void match_damaged_claim(WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  void break_down() noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  Supervisor& supervisor_;
  Dispatcher& dispatcher_;
  CallTable& calls_;
  Collector& collector_;
  ResultLoader& loader_;
};

}  // namespace isopool::detail
