#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

#include "isopool/detail/future/job.hpp"
#include "isopool/timeout.hpp"

namespace isopool {
struct PoolOptions;
struct PoolStats;
struct ShutdownOptions;
struct TaskOptions;
}  // namespace isopool

namespace isopool::detail {

class Lane;
struct StreamFlow;

/// A thread waits for a futex word to differ from what it saw. Bit 0 of every such word says that
/// somebody sleeps on it, and is no part of its value.
struct Wait {
  static constexpr std::uint32_t sleeper = 1;

  [[nodiscard]] bool is_over() const noexcept {
    return ((word.load(std::memory_order_acquire) ^ seen) & ~sleeper) != 0;
  }

  std::atomic<std::uint32_t>& word;
  std::uint32_t seen;
  Deadline deadline;
  const Job* job = nullptr;  // whose result is awaited, if it is one job's
};

/// What an executor implements. `submit`, `map` and futures are written once over this.
class Backend {
 public:
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend();

  /// Returns a pointer that keeps the whole pool alive.
  [[nodiscard]] std::shared_ptr<Backend> share() const noexcept;

  [[nodiscard]] int max_workers() const noexcept { return max_workers_.load(std::memory_order_relaxed); }
  /// Whether `max_pending` is set, so that submitting takes a reservation.
  [[nodiscard]] bool is_bounded() const noexcept { return bounded_; }
  /// Whether `on_task_done` is set.
  [[nodiscard]] bool wants_reports() const noexcept { return wants_reports_; }
  /// Whether the workers are confined, and so are not to be trusted.
  [[nodiscard]] bool is_sandboxed() const noexcept { return result_limit_ != 0; }
  /// That of the pool's Sandbox, or zero if it has none.
  [[nodiscard]] std::size_t result_limit() const noexcept { return result_limit_; }
  /// Whether this is a forked child's copy, whose threads and shared memory stayed behind, or was made by a
  /// static initializer that StartMethod::spawn ran again. Either way it has no workers.
  [[nodiscard]] bool is_inherited() const noexcept;

  /// Throws what `enqueue` would: ShutdownError, BrokenExecutor or InvalidStateError.
  virtual void check_open() = 0;
  /// Sets aside room for between one and `wanted` items, in an actor's lane or else the pool's own. Returns 0
  /// if the deadline passes first.
  virtual std::size_t reserve(Lane* lane, std::size_t wanted, Deadline deadline) = 0;
  virtual void unreserve(Lane* lane, std::size_t count) noexcept = 0;

  /// Takes over a new job, and uses up `reserved`. With a `failure` the job ends at once in that.
  /// If this throws, the job and the reservation are still the caller's.
  virtual void enqueue(Job& job, std::size_t reserved, const std::exception_ptr& failure) = 0;

  /// Takes over a new job whose arguments are not there yet. Throws as `enqueue` does.
  virtual void enqueue_awaiting(Job& job) = 0;
  /// Lends such a job to the caller, who must then `resume` it. False if it has ended or is lent already.
  [[nodiscard]] virtual bool claim(Job& job) noexcept = 0;
  /// Lets the job start if `ending` is `pending`, and otherwise ends it so.
  virtual void resume(Job& job, Status ending, std::exception_ptr error, CallbackQueue& to_run) noexcept = 0;

  /// Returns whether the job ends, or has ended, cancelled.
  virtual bool interrupt(Job& job, Interruption how) = 0;
  [[nodiscard]] virtual bool is_running(Job& job) = 0;

  /// Lets the task of a stream go further.
  virtual void raise_flow(Job& job, const StreamFlow& flow) noexcept = 0;
  /// The lane ends once it has no calls left. With a `loss`, they and all later ones fail with that.
  virtual void close_lane(Lane& lane, const std::exception_ptr& loss) noexcept = 0;

  /// Lends the waiting thread to the pool for a short while, before it goes to sleep.
  virtual void assist(const Wait& wait) = 0;

  virtual void shutdown(const ShutdownOptions& options) = 0;
  /// The shutdown of a destructor, in which no stream makes its task wait. If that `is_abandoning` the pool,
  /// as at an exception or the program's exit, it does not wait long for a promise either.
  virtual void destroy(bool is_abandoning) = 0;
  /// Async-signal-safe.
  virtual void request_shutdown(const ShutdownOptions& options) noexcept = 0;
  virtual void resize(int max_workers) = 0;
  [[nodiscard]] virtual PoolStats stats() = 0;

 protected:
  Backend(int max_workers, const PoolOptions& options);
  void set_owner(const std::shared_ptr<void>& pool) noexcept;
  void set_max_workers(int count) noexcept { max_workers_.store(count, std::memory_order_relaxed); }
  /// Throws InvalidStateError if `is_inherited()`.
  void check_process() const;

 private:
  [[noreturn]] void throw_inherited() const;

  std::weak_ptr<Backend> self_;
  std::atomic<int> max_workers_;
  bool bounded_;
  bool wants_reports_;
  std::uint32_t epoch_;
  std::size_t result_limit_;
};

struct ReleaseJob {
  void operator()(Job* job) const noexcept { job->release(); }
};
using OwnedJob = std::unique_ptr<Job, ReleaseJob>;

/// Room under `max_pending`, given back unless a job uses it.
class Reservation {
 public:
  Reservation(Backend& backend, std::size_t wanted, Deadline deadline, Lane* lane = nullptr)
      : backend_(backend),
        lane_(lane),
        count_(backend.is_bounded() ? backend.reserve(lane, wanted, deadline) : wanted) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() {
    if (count_ != 0 && backend_.is_bounded()) backend_.unreserve(lane_, count_);
  }

  [[nodiscard]] std::size_t count() const noexcept { return count_; }

  /// Releases the job if the back end refuses it.
  void enqueue(OwnedJob job, const std::exception_ptr& failure) {
    const std::size_t used = std::min<std::size_t>(count_, job->size);
    backend_.enqueue(*job, backend_.is_bounded() ? used : 0, failure);
    [[maybe_unused]] const Job* accepted = job.release();
    count_ -= used;
  }

 private:
  Backend& backend_;
  Lane* lane_;
  std::size_t count_;
};

}  // namespace isopool::detail
