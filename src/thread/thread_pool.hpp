#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "os/affinity.hpp"
#include "os/mutex.hpp"
#include "os/signals.hpp"
#include "os/thread.hpp"
#include "schedule/scheduler.hpp"
#include "thread/thread_slots.hpp"
#include "thread/timer.hpp"
#include "thread/worker_thread.hpp"

namespace isopool::detail {

/// Starts and joins the threads of a pool. They take slices straight from the backlogs of their lanes.
class ThreadPool final : Runner {
 public:
  [[nodiscard]] static std::shared_ptr<Backend> create(const PoolOptions& options);
  explicit ThreadPool(const PoolOptions& options) ISOPOOL_LOCKS_UNCHECKED;

 private:
  /// A dedicated lane, from the start of its thread until that has destroyed its state.
  struct DedicatedLane {
    DedicatedLane(Scheduler& scheduler, Lane& own) : lane(own.shared_from_this()), slots(scheduler, own, 1) {}

    std::shared_ptr<Lane> lane;
    ThreadSlots slots;
  };
  using DedicatedLanes = std::list<DedicatedLane>;

  void admit(Job& job) override;
  void serve(Lane& lane) noexcept ISOPOOL_LOCKED override;
  void do_upkeep() noexcept ISOPOOL_LOCKED override;
  void withdraw(Job& job) noexcept ISOPOOL_LOCKED override;
  void send_flow(Job& job) noexcept ISOPOOL_LOCKED override;
  void update_all() noexcept ISOPOOL_LOCKED override;
  bool has_started(const Job& /*job*/) noexcept override { return true; }
  void catch_up() noexcept ISOPOOL_LOCKED override;
  std::size_t count_running(Lane& lane) noexcept ISOPOOL_LOCKED override;
  Occupancy occupancy() noexcept ISOPOOL_LOCKED override {
    return {slots_.capacity(), slots_.lane.startable() != 0};
  }
  bool can_go_on_alone() noexcept override { return false; }
  void assist(const Wait& wait) override {
    if (!slots_.wakeups.take_rare_wakeup()) spin_on(wait);
  }
  void wake_for_request() noexcept override;
  void resize(int max_workers) ISOPOOL_LOCKED override { slots_.resize(max_workers); }
  void join() override;

  /// These four let go of the lock meanwhile. The first calls `at_end` last on the new thread, and throws
  /// std::system_error.
  void start_thread(ThreadSlots& slots, std::uint64_t spare = 0,
                    const std::function<void(ThreadSlot&)>& at_end = {}) ISOPOOL_LOCKED;
  void start_dedicated(Lane& lane) noexcept ISOPOOL_LOCKED;
  void replace_spare() noexcept ISOPOOL_LOCKED;
  void start_timer() noexcept ISOPOOL_LOCKED;
  void end_dedicated(DedicatedLanes::iterator ended, const std::exception_ptr& loss) noexcept ISOPOOL_LOCKED;
  /// Whether something may need doing while no worker is free to see to it.
  [[nodiscard]] bool needs_timer() noexcept ISOPOOL_LOCKED;

  Scheduler scheduler_;
  ThreadSlots slots_;
  DedicatedLanes dedicated_ ISOPOOL_GUARDED_BY(pool_lock);
  Timer timer_{scheduler_, slots_};
  WorkerThread::Options options_;  // constant while there are threads
  const std::size_t stack_size_;
  const os::SignalMask signal_mask_;  // a thread must not take after whichever submitter starts it
  const std::optional<os::CpuSet> cpus_ = os::CpuSet::before_binding();
  std::atomic<bool> keeps_a_thread_ = false;
  std::atomic<bool> has_had_a_stream_ = false;
  std::uint64_t next_serial_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::uint64_t spare_ ISOPOOL_GUARDED_BY(pool_lock) = 0;  // that of the lane, when it was last served
  Deadline timer_retry_ ISOPOOL_GUARDED_BY(pool_lock) = at_once;
  bool has_timer_ ISOPOOL_GUARDED_BY(pool_lock) = false;  // from the moment that its start begins

  os::Mutex threads_mutex_;  // guards the slots' handles too
  os::Thread timer_thread_ ISOPOOL_GUARDED_BY(threads_mutex_);
  /// The thread of a dedicated lane joins the one that ended before it.
  os::Thread last_ended_ ISOPOOL_GUARDED_BY(threads_mutex_);
};

}  // namespace isopool::detail
