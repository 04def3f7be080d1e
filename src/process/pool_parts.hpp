#pragma once

#include <cstddef>
#include <deque>
#include <memory>

#include "process/assigner.hpp"
#include "process/recovery.hpp"

namespace isopool::detail {

/// The parts of a process pool that its lock guards. None of them has a thread, or talks to the fork server.
struct PoolParts {
  PoolParts(Scheduler& own_scheduler, ResultLoader& loader, Heap& heap, const Supervisor::Policy& policy);

  /// The lane is null for the pool's own. Only a sandboxed worker has a window, and is lent what the
  /// initializer needs. Throws std::system_error.
  [[nodiscard]] std::unique_ptr<WorkerProcess> make_worker(WorkerId id, Lane* lane,
                                                           const os::Descriptor& mailbox,
                                                           const std::shared_ptr<OwnedHeap>& window,
                                                           const LentList& initializer) ISOPOOL_UNLOCKED;
  WorkerProcess& add_worker(std::unique_ptr<WorkerProcess> made, std::size_t max_tasks,
                            Clock::time_point now) noexcept ISOPOOL_LOCKED;

  // A sandboxed pool's calls go through the Assigner, and any other pool's through its one Dispatcher.

  /// As `Runner::try_start`.
  [[nodiscard]] bool try_start(Job& job) noexcept ISOPOOL_LOCKED {
    return scheduler.is_sandboxed() ? assigner.try_start(job) : pool_lane->try_start(job);
  }
  /// Posts what it can of the pool's own backlog.
  void refill() noexcept ISOPOOL_LOCKED {
    scheduler.is_sandboxed() ? assigner.dispatch() : pool_lane->dispatch();
  }
  /// Counts the open calls of the pool's own lane.
  [[nodiscard]] std::size_t open_calls() const noexcept ISOPOOL_LOCKED {
    return scheduler.is_sandboxed() ? assigner.open() : pool_lane->calls.open();
  }

  /// Posts what it can of the backlog of a lane that has workers.
  void dispatch(Lane& lane) noexcept ISOPOOL_LOCKED;
  /// As `Runner::withdraw`.
  void withdraw(Job& job) noexcept ISOPOOL_LOCKED;

  /// Visits the dispatchers that may have calls of that lane.
  template <class Visit>
  void for_each_dispatcher(Lane& lane, Visit visit) ISOPOOL_LOCKED {
    if (lane.workers != nullptr) visit(static_cast<Dispatcher&>(*lane.workers));
    if (lane.is_dedicated()) return;
    for (const WorkerProcess& worker : assigner.workers()) visit(*worker.dispatcher);
  }

  Scheduler& scheduler;
  Supervisor supervisor;
  ActiveWorkers active;
  /// In a sandbox its queue has no calls, and only tells workers when to wake the parent.
  const std::shared_ptr<Dispatcher> pool_lane;
  Assigner assigner;
  Collector collector;
  Recovery recovery;
  std::deque<std::shared_ptr<Lane>> lanes_to_start;  // one for each dedicated worker that has been ordered

 private:
  void check_claims(Lane& lane) noexcept ISOPOOL_LOCKED;
};

}  // namespace isopool::detail
