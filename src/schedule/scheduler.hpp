// Every change in the state of a job, for all kinds of pool.
//
//   created ──► (awaiting ──► binding) ──► in a backlog ◄──► taken by the Runner ──► settled ──► released
//                   └────────────┴──────────────┴────────────────────────────────────► (cancelled, too late,
//                                                                                       or its lane is lost)
//
// A map's job goes this way a slice at a time. Only a job with `after` arguments awaits them, and then binds
// them, which some thread does without the lock.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <unordered_set>

#include "future/remedy.hpp"
#include "isopool/detail/future/backend.hpp"
#include "isopool/options.hpp"
#include "os/mutex.hpp"
#include "schedule/chunk_history.hpp"
#include "schedule/deadline_queue.hpp"
#include "schedule/host_threads.hpp"
#include "schedule/lane.hpp"
#include "schedule/option_checks.hpp"
#include "schedule/own_thread.hpp"
#include "schedule/reports.hpp"
#include "schedule/runner.hpp"
#include "schedule/stall_relief.hpp"
#include "schedule/user_threads.hpp"

namespace isopool::detail {

/// The part of PoolStats that only a Runner knows.
struct WorkerCounts {
  std::uint64_t started = 0;
  std::uint64_t crashes = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t retries = 0;

  friend bool operator==(const WorkerCounts&, const WorkerCounts&) = default;
};

/// Admission, lanes, cancellation, deadlines, counts and shutdown. It is the Backend of executors and
/// futures.
class Scheduler final : public Backend {
 public:
  /// Holds the pool's lock. Before it lets go, the Runner serves the lanes that have changed and does its
  /// upkeep. Afterwards it runs the deferred work.
  class ISOPOOL_LOCK_SCOPE Lock {
   public:
    explicit Lock(Scheduler& scheduler) noexcept ISOPOOL_ACQUIRES(pool_lock) ISOPOOL_LOCKS_UNCHECKED
        : scheduler_(scheduler) {
      scheduler.mutex_.lock();
      scheduler.needs_upkeep_ = true;
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() ISOPOOL_RELEASES() ISOPOOL_LOCKS_UNCHECKED {
      scheduler_.needs_upkeep_ ? scheduler_.unlock_after_upkeep() : scheduler_.mutex_.unlock_by_store();
    }

   private:
    Scheduler& scheduler_;
  };

  /// Holds the pool's lock for one who changes no job, and must run none of the user's code.
  class ISOPOOL_LOCK_SCOPE Look {
   public:
    explicit Look(Scheduler& scheduler) noexcept ISOPOOL_ACQUIRES(pool_lock) ISOPOOL_LOCKS_UNCHECKED
        : mutex_(scheduler.mutex_) {
      mutex_.lock();
    }
    Look(const Look&) = delete;
    Look& operator=(const Look&) = delete;
    ~Look() ISOPOOL_RELEASES() ISOPOOL_LOCKS_UNCHECKED { mutex_.unlock(); }

   private:
    os::BriefMutex& mutex_;
  };

  /// Lets go of the lock for a slow call. Anything may have changed afterwards.
  class ISOPOOL_LOCK_SCOPE Unlock {
   public:
    explicit Unlock(Scheduler& scheduler) noexcept ISOPOOL_RELEASES(pool_lock);
    Unlock(const Unlock&) = delete;
    Unlock& operator=(const Unlock&) = delete;
    ~Unlock() ISOPOOL_RELEASES();

   private:
    Scheduler& scheduler_;
    DeferredWork deferred_;  // stays this thread's
  };

  Scheduler(Runner& runner, int max_workers, const PoolOptions& options);
  /// Comes first, with the pool that this is a part of.
  void set_owner(const std::shared_ptr<void>& pool);

  void check_open() override;
  std::size_t reserve(Lane* dedicated, std::size_t wanted, Deadline deadline) override;
  void unreserve(Lane* dedicated, std::size_t count) noexcept override;
  void enqueue(Job& job, std::size_t reserved, const std::exception_ptr& failure) override;
  void enqueue_awaiting(Job& job) override;
  bool claim(Job& job) noexcept override;
  void resume(Job& job, Status ending, std::exception_ptr error, CallbackQueue& to_run) noexcept override;
  bool interrupt(Job& job, Interruption how) override;
  bool is_running(Job& job) override;
  void raise_flow(Job& job, const StreamFlow& flow) noexcept override;
  void close_lane(Lane& lane, const std::exception_ptr& loss) noexcept override;
  void assist(const Wait& wait) override;
  void shutdown(const ShutdownOptions& options) override;
  void destroy(bool is_abandoning) override;
  void request_shutdown(const ShutdownOptions& options) noexcept override;
  void resize(int max_workers) override;
  PoolStats stats() override;
  using Backend::check_process;

  // For the Runner: lanes. It takes slices straight from their backlogs, and must later settle or give back
  // each item.

  [[nodiscard]] Lane& pool_lane() noexcept ISOPOOL_LOCKED { return pool_lane_; }
  [[nodiscard]] Lane& lane_of(const Job& job) noexcept ISOPOOL_LOCKED {
    return job.extras && job.extras->lane ? *job.extras->lane : pool_lane_;
  }
  template <class Visit>
  void for_each_lane(Visit visit) noexcept ISOPOOL_LOCKED {
    visit(pool_lane_);
    for (const std::shared_ptr<Lane>& lane : dedicated_lanes_) visit(*lane);
  }
  /// The Runner is to serve that lane before the lock is let go.
  void note_change(Lane& lane) noexcept ISOPOOL_LOCKED {
    if (lane.is_served && !lane.is_linked()) changed_lanes_.push_back(lane);
    needs_upkeep_ = true;
  }
  /// Fails its jobs that wait, come back or come later. The first loss stands.
  void lose_lane(Lane& lane, const std::exception_ptr& loss) noexcept ISOPOOL_LOCKED;
  /// The same for a dedicated lane that has no worker any more. It is not served again.
  void end_lane(Lane& lane, const std::exception_ptr& loss) noexcept ISOPOOL_LOCKED;
  /// Loses every lane, and refuses later submissions with that BrokenExecutor.
  void break_down(const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;

  // For the Runner: what becomes of the items that it took.

  /// A task has started, which may make room under `max_pending`.
  void note_start() noexcept {
    if (is_bounded()) room_.notify();
  }
  /// The job's running task will end cancelled.
  static void note_kill(Job& job) noexcept ISOPOOL_LOCKED { job.scheduling.ends_cancelled = true; }
  /// Counts the ending of a slice's items, then publishes it. A group is settled by one call: the items
  /// before the slice have succeeded, and those after it are cancelled. Items whose calls to host functions
  /// have not returned are settled later.
  void settle(const Slice& slice, Status ending,
              const std::exception_ptr& error = {}) noexcept ISOPOOL_LOCKED;
  /// Puts items back in the backlog, unless they have been cancelled meanwhile or their deadline has passed.
  void give_back(const Slice& slice) noexcept ISOPOOL_LOCKED;

  // For the HostQueues.

  /// An item of that job, or all of it if it is a group, begins or ceases to wait only for its host calls.
  void note_held_back(const Job& job, bool is_held) noexcept ISOPOOL_LOCKED;

  // For the StallRelief.

  /// No stream makes its task wait any more.
  void cut_streams_short() noexcept ISOPOOL_LOCKED;
  /// Ends the jobs of all lanes that wait for their `after` arguments, and that are chosen.
  void end_awaiting_if(const std::function<bool(const Job&)>& is_chosen, Status ending,
                       const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;

  // For the Runner: keeping time.

  /// Whether a `request_shutdown()` has yet to be carried out. Safe without the lock.
  [[nodiscard]] bool has_request() const noexcept { return has_request_.load(); }
  /// When `handle_deadlines()` next has something to do.
  [[nodiscard]] Deadline next_deadline() const noexcept ISOPOOL_LOCKED {
    return has_request() ? at_once : deadlines_.earliest();
  }
  /// Carries out that request, and fails what has not started by its deadline.
  void handle_deadlines(Clock::time_point now) noexcept ISOPOOL_LOCKED;

  // For the Runner: what is wanted. The first two are safe without the lock.

  [[nodiscard]] Interruption interruption_of(const Job& job) const noexcept {
    return std::max(job.scheduling.interruption.load(std::memory_order_relaxed),
                    interruption_.load(std::memory_order_relaxed));
  }
  [[nodiscard]] bool is_killing_all() const noexcept { return interruption_ == Interruption::kill; }
  /// Returns how far the task of a stream may go.
  [[nodiscard]] StreamFlow flow_of(const Job& job) const noexcept ISOPOOL_LOCKED;
  [[nodiscard]] const std::exception_ptr& breakdown() const noexcept ISOPOOL_LOCKED {
    return pool_lane_.loss;
  }
  /// Counts the jobs of all lanes, over the pool's whole life.
  [[nodiscard]] std::uint64_t jobs_submitted() const noexcept ISOPOOL_LOCKED { return jobs_submitted_; }
  [[nodiscard]] std::size_t unfinished() const noexcept ISOPOOL_LOCKED { return unfinished_; }
  /// Counts a lane's items that are in its backlog or with its workers.
  [[nodiscard]] std::size_t enqueued(const Lane& lane) const noexcept ISOPOOL_LOCKED {
    return (lane.is_dedicated() ? lane.unfinished : unfinished_ - unfinished_on_actors_) -
           lane.awaiting_count - lane.held_back;
  }
  /// Counts the jobs of all lanes that wait for their `after` arguments.
  [[nodiscard]] std::size_t awaiting() const noexcept ISOPOOL_LOCKED { return awaiting_; }
  /// Whether there is no work, and never will be.
  [[nodiscard]] bool is_drained() const noexcept ISOPOOL_LOCKED {
    return unfinished_ == 0 && pool_lane_.is_closing();
  }

  UserThreads user_threads;
  ChunkHistory chunk_history;
  StallRelief relief;
  HostQueues host_queues{*this};
  DeferredWork deferred ISOPOOL_GUARDED_BY(pool_lock);
  WorkerCounts worker_counts ISOPOOL_GUARDED_BY(pool_lock);

 private:
  void do_upkeep() noexcept ISOPOOL_LOCKED;
  void unlock_after_upkeep() noexcept;

  /// Throws unless the pool takes the job, and then the job has not been counted.
  void count_submission(Job& job, Job::Stage stage) ISOPOOL_LOCKED;
  void count_with_extras(Job& job, JobExtras& extras) ISOPOOL_LOCKED;
  void throw_unless_open() const ISOPOOL_LOCKED;
  void add_to_backlog(Job& job, const std::exception_ptr& failure) noexcept ISOPOOL_LOCKED;
  void stop_awaiting(Job& job) noexcept ISOPOOL_LOCKED;
  void end_awaiting(Job& job, Status ending, const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;
  void end_waiting_jobs(Lane& lane, bool begun_too, Status ending,
                        const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;
  void publish(const Slice& slice, Status ending, const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;
  void publish_group(const Slice& last, Status ending,
                     const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;
  void publish_with_extras(const Slice& slice, Status ending,
                           const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;
  void shut_down(const ShutdownOptions& options, UserWait::Purpose purpose);
  void note_request(const ShutdownOptions& options) noexcept;
  void apply_request() noexcept ISOPOOL_LOCKED;
  /// Fails the steps of `then` that await their input.
  void end_steps(bool only_of_promises) noexcept ISOPOOL_LOCKED;
  void expire(Job& job) noexcept ISOPOOL_LOCKED;
  /// Counts that many timeouts, and returns the error of items that their deadline found waiting.
  [[nodiscard]] std::exception_ptr miss_deadline(ItemIndex items, bool have_begun) noexcept ISOPOOL_LOCKED;

  Runner& runner_;
  HostThreads host_threads_{*this, host_queues};
  const std::size_t max_pending_;
  const Timeout start_timeout_;
  ReportCallback on_task_done_;  // constant until the pool's threads have been joined
  EventCount room_;
  EventCount drained_;

  // A signal handler may write these three.
  std::atomic<Interruption> interruption_ = Interruption::none;  // of every job
  std::atomic<bool> refuses_work_ = false;
  std::atomic<bool> has_request_ = false;

  os::BriefMutex mutex_;
  bool needs_upkeep_ ISOPOOL_GUARDED_BY(pool_lock) = false;
  Lane pool_lane_ ISOPOOL_GUARDED_BY(pool_lock){Lane::Kind::pool};
  std::unordered_set<std::shared_ptr<Lane>> dedicated_lanes_ ISOPOOL_GUARDED_BY(pool_lock);
  boost::intrusive::list<Lane> changed_lanes_ ISOPOOL_GUARDED_BY(pool_lock);
  DeadlineQueue deadlines_ ISOPOOL_GUARDED_BY(pool_lock);
  std::exception_ptr never_started_ ISOPOOL_GUARDED_BY(pool_lock);  // one TaskTimeout for all such jobs

  std::uint64_t jobs_submitted_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::size_t unfinished_ ISOPOOL_GUARDED_BY(pool_lock) = 0;  // items
  std::size_t awaiting_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::size_t unfinished_on_actors_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  /// The items of `enqueued()` groups but for one of each, which is all that a group takes of `max_pending`.
  std::size_t group_surplus_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  /// `submitted` and the three endings.
  PoolStats counts_ ISOPOOL_GUARDED_BY(pool_lock);

  Interruption applied_ ISOPOOL_GUARDED_BY(pool_lock) = Interruption::none;  // of `interruption_`
  bool cuts_streams_short_ ISOPOOL_GUARDED_BY(pool_lock) = false;
};

/// Every Backend is one.
[[nodiscard]] inline Scheduler& scheduler_of(Backend& backend) noexcept {
  return static_cast<Scheduler&>(backend);
}

}  // namespace isopool::detail
