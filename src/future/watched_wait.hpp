// The waits of the user's threads. A long one wakes now and then, and looks for a way to end:
//
//   it is in                        and waits for                          so it
//   a callback                      a callback that is queued behind it    runs that callback
//   a thread pool's task            a queued task of that pool             runs that task
//   a host function                 a task that has called that function   fails that call
//   any thread                      a pool whose workers all wait for it   has the pool add a spare worker
//   a program that waits for itself anything                               carries out a Remedy
#pragma once

#include <memory>
#include <vector>

#include "future/event_count.hpp"
#include "future/goals.hpp"
#include "future/sleeper.hpp"

namespace isopool::detail {

/// Lasts for one call that waits, however often that sleeps.
class WatchedWait {
 public:
  /// For a wait that may throw. `awaited` is such as "a future".
  WatchedWait(const char* awaited, Goals& goals) noexcept : awaited_(awaited), goals_(&goals) {}
  /// The same for a wait until any job of that pool starts. It is null if no spare worker would help.
  WatchedWait(const char* awaited, WatchedPool* full_pool) noexcept : awaited_(awaited), pool_(full_pool) {}
  /// For a shutdown of that pool, or an exit. These throw nothing.
  WatchedWait(UserWait::Purpose purpose, WatchedPool* pool) noexcept : purpose_(purpose), pool_(pool) {}
  /// For jobs that may be using the caller's data. This too throws nothing.
  explicit WatchedWait(Goals& goals) noexcept : purpose_(UserWait::Purpose::shutdown), goals_(&goals) {}
  WatchedWait(const WatchedWait&) = delete;
  WatchedWait& operator=(const WatchedWait&) = delete;
  ~WatchedWait() {
    if (!starved_on_.empty()) stop_starving();
  }

  /// Assists the pool, if there is one, and then sleeps. Returns false at the wait's deadline, and true when
  /// the caller is to look again. Throws Deadlock.
  bool sleep(const Wait& wait, Backend* pool) {
    if (SubtaskRunner::current != nullptr && run_subtask_eagerly(wait)) return true;
    pool != nullptr ? pool->assist(wait) : spin_on(wait);
    return wait.is_over() || sleep_and_look(wait);
  }

 private:
  [[nodiscard]] bool sleep_and_look(const Wait& wait);
  /// These three return whether they have run something.
  [[nodiscard]] bool run_subtask_eagerly(const Wait& wait);
  [[nodiscard]] bool run_subtask(const Wait& wait);
  [[nodiscard]] bool run_callback();
  /// For a wait in a host function. Throws Deadlock if it needs that call to have returned.
  void check_own_caller();
  /// Fails the function's queued calls that the wait needs, or in a stall those that it may need. Returns
  /// whether there were any.
  bool refuse_host_calls(bool is_stalled);
  void look_at_pools(bool is_overdue);
  void carry_out(const Remedy& remedy, const Wait& wait);

  /// Tells the pool whether this thread starves on it, and returns that.
  bool update_starving(WatchedPool& pool, bool may_starve);
  void stop_starving() noexcept;
  [[nodiscard]] UserWait describe() const noexcept;

  const UserWait::Purpose purpose_ = UserWait::Purpose::result;
  const char* const awaited_ = nullptr;
  Goals* const goals_ = nullptr;
  WatchedPool* const pool_ = nullptr;
  Clock::time_point start_ = never;   // of the first sleep
  bool has_subtask_ = false;          // that it could run, as of the last look
  bool holds_up_host_calls_ = false;  // of jobs that it waits for, as of the last look
  bool has_reported_ = false;
  std::vector<std::shared_ptr<WatchedPool>> starved_on_;
};

}  // namespace isopool::detail
