#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "process/active_workers.hpp"
#include "process/call_table.hpp"
#include "process/supervisor.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {

/// One lane of a process pool: its call queue and its workers. This puts the lane's slices into the queue,
/// wakes workers for them, and takes them out again when they are overtaken, too late, cancelled, stopped or
/// killed. In a sandboxed pool each worker has one to itself, and the Assigner fills those of the pool's
/// lane.
class Dispatcher : public LaneWorkers {
 public:
  /// How long a call waits for a worker that was woken, and may have been stopped, before another is.
  static constexpr std::chrono::milliseconds claim_patience{50};

  /// Makes shared memory, so it is not for a thread that holds the lock.
  Dispatcher(Scheduler& scheduler, Supervisor& supervisor, ActiveWorkers& active, Lane& own_lane);

  void add_worker(WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  /// A dedicated lane ends with its worker, and its later calls fail. `status` is as from waitpid.
  void note_death(const WorkerProcess& worker, int status) noexcept ISOPOOL_LOCKED;
  /// A claim word was overwritten. A worker that has the queue to itself must not pass over that call, so it
  /// is killed.
  void note_damage() noexcept ISOPOOL_LOCKED;

  /// Posts as much of the backlog as fits. Dismisses a dedicated worker that has no work left.
  void dispatch() noexcept ISOPOOL_LOCKED;
  /// Posts a new plain task, or adds it to a backlog that cannot move. False if it needs more than that.
  [[nodiscard]] bool try_start(Job& job) noexcept ISOPOOL_LOCKED;

  /// These three are the steps of `dispatch()`. The first takes back the unclaimed calls that come later in
  /// that order.
  void make_way_for(StartOrder order) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool try_post(const Slice& slice) noexcept ISOPOOL_LOCKED;
  void commit_and_wake() noexcept ISOPOOL_LOCKED;

  /// These are the Runner's hooks of the same names, for the calls of this lane.
  void withdraw(Job& job) noexcept ISOPOOL_LOCKED;
  void send_flow(const Job& job) noexcept ISOPOOL_LOCKED;
  void update_all() noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool has_started(const Job& job) noexcept ISOPOOL_LOCKED;

  void withdraw(PostedCall& call) noexcept ISOPOOL_LOCKED;
  /// Gives the call back to the scheduler if no worker has taken it, and says whether it did.
  bool try_take_back(PostedCall& call) noexcept ISOPOOL_LOCKED;
  /// The same for the newest calls, until only that many are open.
  void take_back_beyond(std::size_t kept) noexcept ISOPOOL_LOCKED;
  /// The same for all calls of a sandboxed worker that has ended. It has refused the first.
  void take_back_refused(const WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  /// Gives back items that a worker was to run next, and says that it has not begun. A sandboxed worker may
  /// be lying, so the first of them fails once that has happened too often.
  void give_back_refused(Slice items, const WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  /// Null unless that single job has an open call here.
  [[nodiscard]] PostedCall* call_of(const Job& single) noexcept ISOPOOL_LOCKED;
  /// Counts the calls that workers have taken and not finished.
  [[nodiscard]] std::size_t count_taken() noexcept ISOPOOL_LOCKED;

  /// When to call `check_claims()`.
  [[nodiscard]] Deadline next_check() const noexcept ISOPOOL_LOCKED { return next_check_; }
  void check_claims(Clock::time_point now) noexcept ISOPOOL_LOCKED;

  // The pool's lock guards these.
  Lane& lane;
  CallTable calls;
  WorkerGroup workers;

 private:
  [[nodiscard]] bool has_one_worker() const noexcept {
    return lane.is_dedicated() || scheduler_.is_sandboxed();
  }
  /// In a sandbox, sets the time limit of whichever call is now first.
  void follow_first_call() noexcept ISOPOOL_LOCKED;
  [[nodiscard]] std::uint16_t flags_for(const Job& job) const noexcept;
  /// Null unless a worker is known to have taken it.
  [[nodiscard]] WorkerProcess* owner_of(const PostedCall& call) noexcept ISOPOOL_LOCKED;

  void send_flow(const PostedCall& call) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool kill_task(const PostedCall& call, WorkerProcess& worker) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  Supervisor& supervisor_;
  ActiveWorkers& active_;
  const std::shared_ptr<Lane> kept_lane_ = lane.weak_from_this().lock();  // null for the pool's own
  /// Unless a claim was damaged, the calls that wait in the queue are in order, and none comes after this.
  StartOrder last_posted_ ISOPOOL_GUARDED_BY(pool_lock);
  /// The tail when calls last made way. The queue refills slowly from there, in case they must again.
  std::optional<Ticket> overtaken_at_ ISOPOOL_GUARDED_BY(pool_lock);
  Deadline next_check_ ISOPOOL_GUARDED_BY(pool_lock) = never;
  Ticket checked_tail_ ISOPOOL_GUARDED_BY(pool_lock) = 0;  // the calls before it should be taken by then
};

}  // namespace isopool::detail
