// A pool's side of a wait that does not end: which workers are held up, and what can be done about it.
//
// A worker is held up while its task waits in `emit` or for a host function, or on a thread waits for a
// queued job of the same pool. If all are, the pool's lane gets a *spare* worker beyond `max_workers`. Only
// the latest spare takes new tasks: the earlier ones are held up too, and retire when their tasks end. The
// latest retires once there are fewer streams and waiting tasks than workers.
#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

#include "future/job_extras.hpp"
#include "future/watched_pool.hpp"
#include "schedule/runner.hpp"

namespace isopool::detail {

class Scheduler;

class StallRelief final : public WatchedPool {
 public:
  StallRelief(Scheduler& scheduler, Runner& runner) noexcept : scheduler_(scheduler), runner_(runner) {}

  std::shared_ptr<WatchedPool> share() noexcept override;
  bool is_blocked() noexcept override;
  bool needs_worker(const Job& job) noexcept override;
  void set_starving(bool is_starving) override;
  bool relieve(bool is_overdue) noexcept override;
  bool refuse_calls(std::uint64_t function, const CallFilter& filter, bool only_ask) noexcept override;
  std::optional<Stall> find_stall() override;
  void add_spare() noexcept override;
  void cut_streams_short() noexcept override;
  bool cut_own_streams_short() noexcept override;
  void abandon_promises(bool only_if_idle) noexcept override;
  void fail_awaiting(const std::exception_ptr& error) noexcept override;

  // For the Scheduler.

  /// Comes before the job of a stream is counted.
  void add_stream(const Job& job) ISOPOOL_LOCKED;
  void remove_stream(const Job& job) noexcept ISOPOOL_LOCKED;

  // For the Runner.

  /// The task of a stream waits for room, and has emitted that much.
  void note_full(const Job& job, const StreamFlow& emitted) noexcept ISOPOOL_LOCKED;
  /// Whether any job may finish though every stream stays as it is, and no worker is added.
  [[nodiscard]] bool has_moving_work() noexcept ISOPOOL_LOCKED;
  /// Zero retires the spare.
  void set_spare(std::uint64_t serial) noexcept ISOPOOL_LOCKED;
  void retire_unneeded_spare() noexcept ISOPOOL_LOCKED;
  /// After a few of these a wait fails instead, and spares are tried only now and then.
  void note_spare_failure(const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] const std::exception_ptr& spare_failure() const noexcept ISOPOOL_LOCKED {
    return spare_failure_;
  }

 private:
  struct StarvingThread {
    std::thread::id id;
    bool is_worker;
  };

  [[nodiscard]] bool is_full(const Job& stream) const noexcept ISOPOOL_LOCKED;
  /// Counts the workers of the pool's lane that starve, or that wait for a thread which `counts`.
  template <class Predicate>
  [[nodiscard]] std::size_t count_held_up(Predicate counts) const noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool is_blocked_by(std::size_t held_up) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool may_try_spare() const noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  Runner& runner_;
  /// The unfinished streams, each with what it had emitted when it last waited.
  std::unordered_map<const Job*, std::optional<StreamFlow>> streams_ ISOPOOL_GUARDED_BY(pool_lock);
  std::size_t streams_in_pool_lane_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::vector<StarvingThread> starving_ ISOPOOL_GUARDED_BY(pool_lock);
  std::uint64_t spares_ordered_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  Clock::time_point spare_retired_ ISOPOOL_GUARDED_BY(pool_lock);
  Clock::time_point spare_failed_ ISOPOOL_GUARDED_BY(pool_lock);
  int failed_spares_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::exception_ptr spare_failure_ ISOPOOL_GUARDED_BY(pool_lock);
};

}  // namespace isopool::detail
