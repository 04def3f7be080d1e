#pragma once

#include <cstddef>
#include <exception>
#include <limits>

#include "schedule/task_context.hpp"
#include "thread/thread_slots.hpp"

namespace isopool::detail {

/// One thread of a pool, from its initializer until it leaves its slot.
class WorkerThread final : TaskContext {
 public:
  struct Options {
    Initializer initializer{};
    Timeout start_timeout{};
    std::size_t max_tasks = std::numeric_limits<std::size_t>::max();
    Timeout idle_timeout{};
  };

  WorkerThread(Scheduler& scheduler, ThreadSlots& slots, ThreadSlot& slot, std::uint64_t serial,
               const Options& options);

  void run() ISOPOOL_UNLOCKED;

 private:
  /// How the latest item that was run ended.
  struct Attempt {
    std::exception_ptr error;
    bool timed_out = false;
    bool has_run = true;  // false if its deadline had passed
    // Only for a job with a time limit or reports.
    Clock::time_point started;
    Clock::time_point finished;
    std::chrono::nanoseconds cpu_time{};
  };
  enum class Next : std::uint8_t { run_slice, search, sleep, leave };

  [[nodiscard]] bool stop_requested() const noexcept override;

  /// Whether the pool has shrunk below its index.
  [[nodiscard]] bool is_surplus() const noexcept { return slot_.index >= scheduler_.max_workers(); }

  void work(Next next) ISOPOOL_UNLOCKED;
  [[nodiscard]] Next initialize() ISOPOOL_UNLOCKED;
  [[nodiscard]] std::exception_ptr try_initializer() noexcept ISOPOOL_UNLOCKED;
  [[nodiscard]] bool await_retry(const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] Next choose(bool may_sleep) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] Next run_slice() ISOPOOL_UNLOCKED;
  [[nodiscard]] Next run_actor(Attempt& construction) ISOPOOL_UNLOCKED;
  [[nodiscard]] Next end_slice(const Attempt& last) ISOPOOL_UNLOCKED;
  /// Runs items until one needs the lock.
  [[nodiscard]] Attempt run_items() ISOPOOL_UNLOCKED;
  [[nodiscard]] bool may_go_on(const Attempt& latest) const noexcept;
  void end_attempt(Attempt& attempt) noexcept ISOPOOL_UNLOCKED;
  void settle_item(const Attempt& attempt) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  ThreadSlots& slots_;
  ThreadSlot& slot_;
  const Options& options_;
  std::size_t tasks_left_;
  std::uint64_t jobs_seen_ = 0;  // how many had been submitted when it last chose
  int failed_starts_ = 0;
  int failed_starts_alone_ = 0;  // since another thread last served
  bool is_searching_ = false;
  Deadline idle_end_ = never;  // set when it first sleeps
  Slice slice_;                // as it was taken
  Deadline deadline_ = never;  // of the running item, or of the initializer
};

}  // namespace isopool::detail
