#pragma once

#include <cstddef>
#include <exception>
#include <limits>

#include "schedule/task_context.hpp"
#include "thread/thread_slots.hpp"

namespace isopool::detail {

/// One thread of a pool, from its initializer until it leaves its slot. A subtask that a waiting task runs
/// gets another of these, further up the stack, which borrows the slot.
class WorkerThread final : TaskContext, SubtaskRunner {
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
  [[nodiscard]] std::uint64_t tag() const noexcept override {
    return slice_.job != nullptr ? terms_of(*slice_.job).tag : 0;
  }
  void call_host(HostCallable& function, std::unique_ptr<LocalInvocation> invocation, bool is_post,
                 std::size_t bytes) override;

  [[nodiscard]] WatchedPool& pool() noexcept override { return scheduler_.relief; }
  [[nodiscard]] bool has_backlog() const noexcept override;
  [[nodiscard]] bool is_eager() const noexcept override {
    return slots_.runs_subtasks.load(std::memory_order_relaxed);
  }
  void become_eager() noexcept override { slots_.runs_subtasks.store(true, std::memory_order_relaxed); }
  [[nodiscard]] bool can_run(const Job& job) noexcept override;
  bool try_run(Job& job, bool needs_callbacks) override;
  [[nodiscard]] bool can_take(const Job& job) noexcept ISOPOOL_LOCKED;

  /// Whether the pool has shrunk below its index, or no longer wants this spare thread.
  [[nodiscard]] bool is_surplus() const noexcept {
    return spare_ != 0 ? spare_ != slots_.lane.spare : slot_.index >= scheduler_.max_workers();
  }

  void work(Next next) ISOPOOL_UNLOCKED;
  [[nodiscard]] Next initialize() ISOPOOL_UNLOCKED;
  [[nodiscard]] std::exception_ptr try_initializer() noexcept ISOPOOL_UNLOCKED;
  [[nodiscard]] bool await_retry(const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] Next choose(bool may_sleep) noexcept ISOPOOL_LOCKED;
  void begin_slice(const Slice& slice) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] Next run_slice() ISOPOOL_UNLOCKED;
  [[nodiscard]] Next run_actor(Attempt& construction) ISOPOOL_UNLOCKED;
  [[nodiscard]] Next end_slice(const Attempt& last) ISOPOOL_UNLOCKED;
  /// Runs items until one needs the lock.
  [[nodiscard]] Attempt run_items() ISOPOOL_UNLOCKED;
  [[nodiscard]] bool may_go_on(const Attempt& latest) const noexcept;
  void end_attempt(Attempt& attempt) noexcept ISOPOOL_UNLOCKED;
  void settle_item(const Attempt& attempt, bool is_last) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  ThreadSlots& slots_;
  ThreadSlot& slot_;
  const Options& options_;
  const std::uint64_t spare_ = slot_.spare;
  std::size_t tasks_left_;
  /// Where a subtask leaves its callbacks, if it is not to run them.
  CallbackQueue* callbacks_for_waiter_ = nullptr;
  std::uint64_t jobs_seen_ = 0;  // how many had been submitted when it last chose
  int failed_starts_ = 0;
  int failed_starts_alone_ = 0;  // since another thread last served
  bool is_searching_ = false;
  bool is_subtask_ = false;
  bool is_serving_ = false;    // it is past its initializer, and has not left its slot
  Deadline idle_end_ = never;  // set when it first sleeps
  Slice slice_;                // as it was taken
  Deadline deadline_ = never;  // of the running item, or of the initializer
};

}  // namespace isopool::detail
