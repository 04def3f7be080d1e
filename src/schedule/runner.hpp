#pragma once

#include <cstddef>

#include "future/event_count.hpp"
#include "schedule/lane.hpp"
#include "schedule/pool_lock.hpp"

namespace isopool::detail {

/// The side of a pool that has the workers: threads, processes or ranks. It takes slices from the backlogs of
/// its Scheduler's lanes, and tells the Scheduler how they end. Unless a hook says otherwise, it keeps the
/// lock.
class Runner {
 public:
  /// Comes before a job is enqueued. Throws if the workers could not run it.
  virtual void admit(Job& job) ISOPOOL_UNLOCKED = 0;
  /// May take a new single job that has no options, and put it with a worker or in the pool's backlog. If it
  /// does, the lock ends without any upkeep unless this has noted a change of a lane.
  [[nodiscard]] virtual bool try_start(Job& /*job*/) noexcept ISOPOOL_LOCKED { return false; }

  /// The lane's backlog or spare worker has changed, or it is closing. May let go of the lock meanwhile.
  virtual void serve(Lane& lane) noexcept ISOPOOL_LOCKED = 0;
  /// Follows `serve` before the lock is let go, and may let go of it meanwhile. Deferred work that it does
  /// not hand over then runs on this thread.
  virtual void do_upkeep() noexcept ISOPOOL_LOCKED = 0;

  /// The job has been interrupted, or its deadline has passed. Applies that to the slices that were taken of
  /// it, and calls `note_kill()` where a kill will succeed. May let go of the lock meanwhile.
  virtual void withdraw(Job& job) noexcept ISOPOOL_LOCKED = 0;
  /// Passes `flow_of()` on to the running task of a stream.
  virtual void send_flow(Job& job) noexcept ISOPOOL_LOCKED = 0;
  /// Does both of those for every job that was taken.
  virtual void update_all() noexcept ISOPOOL_LOCKED = 0;

  /// Whether a single job that was taken has started. May let go of the lock meanwhile.
  [[nodiscard]] virtual bool has_started(const Job& job) noexcept ISOPOOL_LOCKED = 0;
  /// Settles what has finished, as far as that is known.
  virtual void catch_up() noexcept ISOPOOL_LOCKED {}
  [[nodiscard]] virtual std::size_t count_running(Lane& lane) noexcept ISOPOOL_LOCKED = 0;
  /// Describes the pool's own lane.
  struct Occupancy {
    std::size_t workers = 0;  // with the spare ones, and those that are yet to start
    bool has_queue = false;   // some task waits for one
  };
  [[nodiscard]] virtual Occupancy occupancy() noexcept ISOPOOL_LOCKED = 0;
  /// Whether something may still happen if every thread of this process sleeps.
  [[nodiscard]] virtual bool can_go_on_alone() noexcept ISOPOOL_LOCKED = 0;
  /// May use a waiting thread for a short while, before that goes to sleep.
  virtual void assist(const Wait& wait) ISOPOOL_UNLOCKED { spin_on(wait); }
  /// Makes some thread call `Scheduler::handle_deadlines()` soon. Must be async-signal-safe.
  virtual void wake_for_request() noexcept = 0;
  /// Comes before `max_workers()` changes. If it throws, nothing has changed.
  virtual void resize(int /*max_workers*/) ISOPOOL_LOCKED {}

  /// Waits for a closing pool to finish its work, and to end its workers and its own threads.
  virtual void join() ISOPOOL_UNLOCKED = 0;

 protected:
  ~Runner() = default;
};

}  // namespace isopool::detail
