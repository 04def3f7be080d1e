#pragma once

#include <cstddef>
#include <utility>

#include "os/wakeup_history.hpp"
#include "process/worker_process.hpp"

namespace isopool::detail {

/// The workers of one lane.
struct WorkerGroup {
  template <class Visit>
  void for_each(Visit visit) {
    for (WorkerProcess& worker : active) visit(worker);
    for (WorkerProcess& worker : sleeping) visit(worker);
  }

  WorkerList<&WorkerProcess::in_group> active;
  WorkerList<&WorkerProcess::in_group> sleeping;  // the latest last, since its caches are the warmest
  std::size_t size = 0;
};

/// Divides a pool's workers into those that may have something to say and those that sleep, so that a call
/// costs nothing for the latter.
class ActiveWorkers {
 public:
  using List = WorkerList<&WorkerProcess::in_pool>;

  void add(WorkerProcess& worker, WorkerGroup& group) noexcept;
  static void remove(WorkerProcess& worker) noexcept;

  /// All that may have published or asked something, unless a sleeper has woken by itself.
  [[nodiscard]] List& list() noexcept { return active_; }
  /// Sets aside those that sleep and have been heard out.
  void set_aside_sleepers() noexcept;
  /// Brings back those that have woken by themselves.
  void check_sleepers() noexcept;

  /// Wakes workers until that many of the group are awake to take calls. Returns whether others may sleep,
  /// now or soon.
  bool wake_up_to(WorkerGroup& group, std::size_t wanted) noexcept {
    // A worker that is awake is either busy with one open call, or looks at the queue before it sleeps.
    std::size_t awake = 0;
    for (const WorkerProcess& worker : group.active) {
      if (worker.takes_calls() && !worker.link.is_asleep() && !worker.may_be_stopped && ++awake == wanted)
        break;
    }
    if (awake != wanted && awake != group.size) awake += wake_more(group, wanted - awake);
    return awake == wanted && group.size > 1;
  }
  void wake(WorkerProcess& worker) noexcept;
  [[nodiscard]] bool take_rare_wakeup() noexcept { return wakeups_.take_rare_wakeup(); }

  // The DeadlockWatch looks at the workers that are awake: soon after any change, and then ever less often.
  // So its last look, which finds them all asleep, comes soon after their last task.

  static constexpr std::chrono::milliseconds first_look{50};

  [[nodiscard]] Deadline next_look() const noexcept { return next_look_; }
  void look_soon() noexcept {
    if (!std::exchange(is_look_soon_, true)) bring_look_forward();
  }
  void set_next_look(Deadline time) noexcept {
    next_look_ = time;
    is_look_soon_ = false;
  }
  /// Whether the next look has been brought forward. True once for each time.
  [[nodiscard]] bool take_earlier_look() noexcept {
    return has_earlier_look_ && std::exchange(has_earlier_look_, false);
  }

 private:
  void bring_look_forward() noexcept;
  void activate(WorkerProcess& worker) noexcept;
  /// Returns how many it woke that take calls.
  [[nodiscard]] std::size_t wake_more(WorkerGroup& group, std::size_t wanted) noexcept;

  List active_;
  List sleeping_;
  os::WakeupHistory wakeups_;
  Deadline next_look_ = never;
  bool is_look_soon_ = false;
  bool has_earlier_look_ = false;
};

}  // namespace isopool::detail
