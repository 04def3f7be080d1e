#pragma once

#include <cstdint>
#include <optional>

#include "os/descriptor.hpp"
#include "os/idle_history.hpp"
#include "process/deadlock_watch.hpp"
#include "process/descriptor_service.hpp"
#include "process/pool_parts.hpp"
#include "process/server_session.hpp"
#include "process/wakeup.hpp"

namespace isopool::detail {

/// The loop of the thread that sleeps until a result, output, a death or a deadline. It alone talks to the
/// fork server, and never under the lock. It runs no user code.
class Manager {
 public:
  /// `may_be_static` is as for a DeadlockWatch.
  Manager(Scheduler& scheduler, ServerSession& session, PoolParts& parts, Wakeup& wakeup,
          EventCount& supervised, bool may_be_static);

  /// Returns once the pool is drained and its workers are gone.
  void run() noexcept ISOPOOL_UNLOCKED;

  /// Call this before each unlock, so that the thread wakes in time.
  void update_alarm() noexcept ISOPOOL_LOCKED {
    if (const Deadline next = next_deadline(); next < alarm_) advance_alarm(next);
  }
  /// From now on the pool breaks if no worker can start, even with no work queued.
  void insist_on_workers() noexcept ISOPOOL_LOCKED { insists_on_workers_ = true; }

 private:
  [[nodiscard]] bool is_done() const noexcept ISOPOOL_LOCKED {
    return scheduler_.is_drained() && supervisor_.workers().empty();
  }
  [[nodiscard]] Deadline next_deadline() const noexcept ISOPOOL_LOCKED {
    if (supervisor_.has_command() || is_done()) return at_once;
    return std::min({supervisor_.next_deadline(), supervisor_.next_start(), parts_.pool_lane->next_check(),
                     parts_.assigner.next_tick(), scheduler_.next_deadline(), wakeup_.second_look(),
                     parts_.active.next_look()});
  }
  void advance_alarm(Deadline alarm) noexcept ISOPOOL_LOCKED;
  enum class WokenBy : std::uint8_t { time, pipe, server };
  [[nodiscard]] WokenBy sleep_until(Deadline alarm) noexcept ISOPOOL_UNLOCKED;
  [[nodiscard]] std::optional<Deadline> renew_alarm() noexcept ISOPOOL_UNLOCKED;

  void read_events() noexcept ISOPOOL_UNLOCKED;
  void handle(const ServerEvent& event) noexcept ISOPOOL_UNLOCKED;
  void send(const ServerCommand& command) noexcept ISOPOOL_LOCKED;
  void start_worker(WorkerId id) noexcept ISOPOOL_LOCKED;
  /// Removes the worker, if it was added, and returns it. Only a dedicated one needs its lane.
  [[nodiscard]] std::unique_ptr<WorkerProcess> note_fork_failure(
      WorkerId id, Lane* lane, const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  ServerSession& session_;
  PoolParts& parts_;
  Supervisor& supervisor_ = parts_.supervisor;
  Wakeup& wakeup_;
  EventCount& supervised_;      // notified once the pool's start is decided
  const os::Descriptor timer_;  // lets other threads bring the alarm forward without waking this one

  // This thread's own.
  bool has_server_ = true;
  os::IdleHistory idle_history_;
  os::EventSet events_;  // the timer, the socket for descriptors, and capture pipes
  OutputWatcher output_{scheduler_, supervisor_, parts_.collector, events_};
  DescriptorService descriptors_{scheduler_, supervisor_, parts_.collector, output_, events_};
  DeadlockWatch deadlocks_;

  /// When the thread wakes, unless it is woken before.
  Deadline alarm_ ISOPOOL_GUARDED_BY(pool_lock) = at_once;
  bool insists_on_workers_ ISOPOOL_GUARDED_BY(pool_lock) = false;
};

}  // namespace isopool::detail
