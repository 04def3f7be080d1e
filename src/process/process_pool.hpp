#pragma once

#include <sys/types.h>

#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "os/signal_safe_wakeup.hpp"
#include "os/thread.hpp"
#include "process/manager.hpp"
#include "schedule/result_loader.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {

/// The parent's side of a process pool. It only joins the parts:
///
///   Scheduler ──► a lane's Dispatcher ──► (workers) ──► WorkerLink ──► Collector ──► ResultLoader ──►
///   Scheduler
///
/// The Manager hears of deaths and deadlines, for the Supervisor and Recovery. Wakeup says who collects.
class ProcessPool final : Runner, ReleaseListener {
 public:
  /// It starts nothing yet, and takes no work.
  [[nodiscard]] static std::shared_ptr<ProcessPool> create(const PoolOptions& options);
  explicit ProcessPool(const PoolOptions& options);
  /// Returns once the workers have been forked. `may_be_static` is as for a DeadlockWatch.
  void start(const PoolOptions& given, const ProcessSettings& settings, std::optional<RankPlace> rank,
             bool may_be_static) ISOPOOL_UNLOCKED;

  [[nodiscard]] Scheduler& scheduler() noexcept { return scheduler_; }
  [[nodiscard]] std::vector<pid_t> worker_pids() ISOPOOL_UNLOCKED;

  /// What a feeder of this pool needs to know.
  struct Condition {
    int ready_workers = 0;     // as `Supervisor::available`
    std::size_t capacity = 0;  // as `Supervisor::capacity`
    WorkerCounts counts;
    std::exception_ptr spare_failure;
    std::exception_ptr breakdown;
  };
  [[nodiscard]] Condition condition() ISOPOOL_UNLOCKED;
  /// From now on, having no worker breaks the pool though it has no work.
  void insist_on_workers() noexcept ISOPOOL_UNLOCKED;

 private:
  /// All that holds processes, descriptors or shared memory. It goes when the manager ends, since a map's
  /// results or an actor's handle may keep the pool itself.
  struct Parts : PoolParts {
    Parts(ProcessPool& pool, std::unique_ptr<ServerSession> own_session, const PoolOptions& options,
          bool may_be_static);

    const std::unique_ptr<ServerSession> session;
    Manager manager;
  };

  void admit(Job& job) override;
  bool try_start(Job& job) noexcept ISOPOOL_LOCKED override;
  void serve(Lane& lane) noexcept ISOPOOL_LOCKED override;
  void do_upkeep() noexcept ISOPOOL_LOCKED override;
  void withdraw(Job& job) noexcept ISOPOOL_LOCKED override { parts_->withdraw(job); }
  void send_flow(Job& job) noexcept ISOPOOL_LOCKED override { dispatcher_of(job).send_flow(job); }
  void update_all() noexcept ISOPOOL_LOCKED override;
  bool has_started(const Job& job) noexcept ISOPOOL_LOCKED override {
    return dispatcher_of(job).has_started(job);
  }
  void catch_up() noexcept ISOPOOL_LOCKED override;
  std::size_t count_running(Lane& lane) noexcept ISOPOOL_LOCKED override;
  Occupancy occupancy() noexcept ISOPOOL_LOCKED override;
  bool can_go_on_alone() noexcept ISOPOOL_LOCKED override;
  void assist(const Wait& wait) override { wakeup_.assist(wait); }
  void wake_for_request() noexcept override { manager_wakeup_.notify(); }
  void resize(int max_workers) ISOPOOL_LOCKED override;
  void join() override;
  void note_release(Region region) noexcept override;

  void start_threads(std::unique_ptr<Parts> made) ISOPOOL_UNLOCKED;
  void await_workers() ISOPOOL_UNLOCKED;
  /// Returns the one that has the call of an unfinished single job. If none has, this may give the pool's
  /// own.
  [[nodiscard]] Dispatcher& dispatcher_of(const Job& single) noexcept ISOPOOL_LOCKED;
  /// Lets go of the lock meanwhile, or leaves the work to the loader.
  void allocate(Collector::Order order) noexcept ISOPOOL_LOCKED;
  void allocate_here(Collector::Order order) noexcept ISOPOOL_LOCKED;

  void replace_spare(std::uint64_t serial) noexcept ISOPOOL_LOCKED;
  void wake_retiring_workers() noexcept ISOPOOL_LOCKED;
  void announce_release(std::uint64_t offset) ISOPOOL_UNLOCKED;
  void close() noexcept ISOPOOL_UNLOCKED;

  Scheduler scheduler_;
  ResultLoader loader_{scheduler_};
  Wakeup wakeup_{scheduler_, loader_};
  EventCount supervised_;
  std::unique_ptr<Parts> parts_ ISOPOOL_GUARDED_BY(pool_lock);
  std::uint64_t spare_ ISOPOOL_GUARDED_BY(pool_lock) = 0;  // that of the lane, when it was last served
  std::shared_ptr<const ServerCode> code_;                 // set at the start
  os::SignalSafeWakeup manager_wakeup_;
  os::Thread manager_thread_;
  std::mutex join_mutex_;
};

}  // namespace isopool::detail
