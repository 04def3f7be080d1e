#pragma once

#include <functional>

#include "process/active_workers.hpp"
#include "process/supervisor.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {

/// Finds the workers whose threads all wait for each other, as for a lock that was held at the fork, and has
/// them ended. It leaves alone a worker that has a time limit, and one of which /proc does not tell.
class DeadlockWatch {
 public:
  using Ask = std::function<void(WorkerId)>;

  /// `may_be_static` says that the pool may have forked while a function's static was being constructed.
  DeadlockWatch(Scheduler& scheduler, Supervisor& supervisor, ActiveWorkers& active,
                bool may_be_static) noexcept
      : scheduler_(scheduler), supervisor_(supervisor), active_(active), may_be_static_(may_be_static) {}

  /// Call this at `ActiveWorkers::next_look()`. It lets go of the lock to read /proc. `ask` is to put the
  /// last question to a worker, which then ends itself if it has no signal handler.
  void look(Clock::time_point now, const Ask& ask) noexcept ISOPOOL_LOCKED;

 private:
  /// Plans the worker's next look, and returns whether this one is to read /proc.
  [[nodiscard]] static bool is_due(WorkerProcess& worker, Clock::time_point now) noexcept;
  void examine(WorkerId id, Clock::time_point now, const Ask& ask) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  Supervisor& supervisor_;
  ActiveWorkers& active_;
  const bool may_be_static_;
};

}  // namespace isopool::detail
