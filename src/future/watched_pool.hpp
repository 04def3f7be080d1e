#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "future/running_host_call.hpp"
#include "isopool/detail/future/job.hpp"

namespace isopool::detail {

/// A pool, as a thread that has waited for a while sees it. That thread holds no lock of the pool's.
class WatchedPool {
 public:
  /// Returns the pools of this process that have been added and are still alive.
  [[nodiscard]] static std::vector<std::shared_ptr<WatchedPool>> all();
  static void add(const std::shared_ptr<WatchedPool>& pool);
  /// Counts the pools over the life of the process.
  [[nodiscard]] static std::uint64_t added() noexcept;

  /// Returns a pointer that keeps the whole pool alive.
  [[nodiscard]] virtual std::shared_ptr<WatchedPool> share() noexcept = 0;

  // A thread starves if it waits for a job that has no worker.

  /// Whether tasks are queued while every worker starves, or waits in `emit` or for a host function.
  [[nodiscard]] virtual bool is_blocked() noexcept = 0;
  /// Whether the job is this pool's, and needs no more than a worker to finish.
  [[nodiscard]] virtual bool needs_worker(const Job& job) noexcept = 0;
  /// Says so of the calling thread. Only `true` can throw.
  virtual void set_starving(bool is_starving) = 0;
  /// Adds a spare worker if the pool is blocked, and the threads that its workers wait for all starve. The
  /// first spare needs a wait that `is_overdue`. Returns whether it has added one.
  virtual bool relieve(bool is_overdue) noexcept = 0;

  /// It is called under the pool's lock.
  using CallFilter = std::function<bool(const HostCaller&)>;
  /// The calling thread runs that host function. Fails the queued calls to it that the filter chooses, unless
  /// it is `only_ask`ed. Returns whether there were any.
  virtual bool refuse_calls(std::uint64_t function, const CallFilter& filter, bool only_ask) noexcept = 0;

  /// A stream whose task waits in `emit`.
  struct FullStream {
    std::thread::id reader;  // the thread that last read it, or else made it
    bool is_on_actor = false;
  };
  /// What a pool is left with when it can do nothing more by itself.
  struct Stall {
    std::vector<FullStream> streams{};
    bool can_add_spare = false;
    std::exception_ptr spare_failure{};
    bool awaits_inputs = false;
    bool awaits_promise = false;
  };
  /// Returns nothing if the pool could go on while every thread of the program sleeps.
  [[nodiscard]] virtual std::optional<Stall> find_stall() = 0;

  // The remedies for a stall.

  virtual void add_spare() noexcept = 0;
  virtual void cut_streams_short() noexcept = 0;
  /// The same for only those that the calling thread has left full. Returns whether there were any.
  virtual bool cut_own_streams_short() noexcept = 0;
  /// Cancels the tasks that wait for a promise. A pool is not idle while it has a task that could set one.
  virtual void abandon_promises(bool only_if_idle) noexcept = 0;
  /// Fails all tasks that wait for their inputs.
  virtual void fail_awaiting(const std::exception_ptr& error) noexcept = 0;

 protected:
  ~WatchedPool() = default;
};

/// A thread of a thread pool, which can run that pool's tasks while its own task waits for them.
class SubtaskRunner {
 public:
  static constinit inline thread_local SubtaskRunner* current = nullptr;

  [[nodiscard]] virtual WatchedPool& pool() noexcept = 0;
  /// Whether the pool has tasks that no thread has taken. It takes no lock.
  [[nodiscard]] virtual bool has_backlog() const noexcept = 0;
  /// Whether the pool's tasks have proved to wait for each other, so that a wait need not stall first.
  [[nodiscard]] virtual bool is_eager() const noexcept = 0;
  virtual void become_eager() noexcept = 0;

  [[nodiscard]] virtual bool can_run(const Job& job) noexcept = 0;
  /// Runs the job, or a slice of it, if it can. Returns whether it did. Its callbacks go to another thread
  /// unless the wait needs them, since they may wait for the task that is beneath them here.
  virtual bool try_run(Job& job, bool needs_callbacks) = 0;

 protected:
  ~SubtaskRunner() = default;
};

}  // namespace isopool::detail
