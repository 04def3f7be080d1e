// Who looks for results, and who spins, yields or sleeps meanwhile. A wake-up costs a hundred times what a
// call does, and a spinner may take a CPU from a worker.
//
// Threads that wait for a result poll the workers for a short while, and so does the manager after it has
// found one. The last to stop asks the workers to wake the manager, and then looks once more. A worker
// publishes and then looks at that request, so one of the two always sees the other.
#pragma once

#include <chrono>

#include "os/idle_history.hpp"
#include "process/pool_parts.hpp"

namespace isopool::detail {

class Wakeup {
 public:
  /// The longest that a result may lie unread.
  static constexpr std::chrono::milliseconds longest_pause{2};

  /// What the manager does after a round.
  enum class Pace : std::uint8_t {
    sleep,   // until a worker wakes it
    poll,    // results stream in, and this spares workers their system call
    gather,  // it sleeps briefly, and leaves the CPUs to the workers
    rest,    // it sleeps briefly, since a busy submitter collects
  };

  Wakeup(Scheduler& scheduler, ResultLoader& loader) noexcept : scheduler_(scheduler), loader_(loader) {}

  /// A waiting thread may outlast the parts.
  void open(PoolParts& parts) noexcept ISOPOOL_LOCKED;
  void close() noexcept ISOPOOL_LOCKED { parts_ = nullptr; }

  /// Collects on a waiting thread until its wait is over, or it had better sleep.
  void assist(const Wait& wait) ISOPOOL_UNLOCKED;
  /// A thread that submits quickly also collects, while its tasks are still in its cache.
  void note_submission() noexcept ISOPOOL_LOCKED {
    if (scheduler_.jobs_submitted() % submissions_per_look == 0) collect_for_submitter();
  }

  /// Also refills the queue.
  bool collect(ResultLoader::Waiter* waiter = nullptr) noexcept ISOPOOL_LOCKED;

  // For the manager.

  void begin_round() noexcept ISOPOOL_LOCKED;
  /// Returns early if the supervisor has a command to send.
  [[nodiscard]] Pace poll_for_a_while(const Supervisor& supervisor,
                                      os::IdleHistory& history) noexcept ISOPOOL_UNLOCKED;
  /// Returns when the next round is to begin, if no worker wakes the manager before.
  [[nodiscard]] Deadline end_round(Pace pace) noexcept ISOPOOL_LOCKED;

  /// Within a chunk a worker publishes with no fence, so its result and the request for a wake-up may miss
  /// each other. By this time the result is there, and the manager is to call `look_again()`.
  [[nodiscard]] Deadline second_look() const noexcept ISOPOOL_LOCKED { return second_look_; }
  /// Returns whether there was news. It leaves the request as it is.
  [[nodiscard]] bool look_again(Clock::time_point now) noexcept ISOPOOL_LOCKED;

 private:
  using Waiter = ResultLoader::Waiter;
  static constexpr std::uint64_t submissions_per_look = 256;

  [[nodiscard]] CallQueueWriter& queue() noexcept ISOPOOL_LOCKED { return parts_->pool_lane->calls.queue(); }
  /// Sandboxed workers cannot write the word on which a waiting thread would sleep.
  [[nodiscard]] bool can_wake_waiters() const noexcept { return !scheduler_.is_sandboxed(); }
  void collect_for_submitter() noexcept ISOPOOL_LOCKED;
  void begin_polling() noexcept ISOPOOL_LOCKED;
  void end_polling(Waiter* waiter = nullptr) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool is_saturated() noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool has_come_straight_back() noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool has_plenty_of_work() noexcept ISOPOOL_LOCKED;
  void defer_wakeups() noexcept ISOPOOL_LOCKED;
  void end_deferral() noexcept ISOPOOL_LOCKED;
  void sleep_briefly(const Wait& wait, std::chrono::nanoseconds longest,
                     std::uint32_t wakes_seen) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool poll(const Wait& wait, Waiter& waiter) noexcept ISOPOOL_UNLOCKED;
  [[nodiscard]] bool gather(const Wait& wait, Waiter& waiter) noexcept ISOPOOL_UNLOCKED;

  Scheduler& scheduler_;
  ResultLoader& loader_;
  PoolParts* parts_ ISOPOOL_GUARDED_BY(pool_lock) = nullptr;
  int pollers_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  bool is_manager_polling_ ISOPOOL_GUARDED_BY(pool_lock) = false;
  bool defers_in_sandbox_ ISOPOOL_GUARDED_BY(pool_lock) = false;  // where each worker's own queue says so
  Deadline second_look_ ISOPOOL_GUARDED_BY(pool_lock) = never;
  Deadline busy_since_ ISOPOOL_GUARDED_BY(pool_lock) = never;
  Clock::time_point last_wait_ ISOPOOL_GUARDED_BY(pool_lock);
  Clock::time_point last_submitters_look_ ISOPOOL_GUARDED_BY(pool_lock);
  Deadline rest_end_ ISOPOOL_GUARDED_BY(pool_lock) = at_once;
};

}  // namespace isopool::detail
