#pragma once

#include <deque>
#include <memory>

#include "process/assigner.hpp"
#include "process/recovery.hpp"

namespace isopool::detail {

/// The parts of a process pool that its lock guards. None of them has a thread, or talks to the fork server.
struct PoolParts {
  PoolParts(Scheduler& scheduler, ResultLoader& loader, Heap& heap,
            const Supervisor::Policy& policy) ISOPOOL_LOCKS_UNCHECKED
      : supervisor(policy),
        pool_lane(std::make_shared<Dispatcher>(scheduler, supervisor, active, scheduler.pool_lane())),
        assigner(scheduler, supervisor),
        collector(scheduler, supervisor, active, *pool_lane, loader, heap),
        recovery(scheduler, supervisor, collector) {
    scheduler.pool_lane().workers = pool_lane.get();
  }

  /// Visits the dispatchers that may have calls of that lane.
  template <class Visit>
  void for_each_dispatcher(Lane& lane, Visit visit) ISOPOOL_LOCKED {
    if (lane.workers != nullptr) visit(static_cast<Dispatcher&>(*lane.workers));
    if (lane.is_dedicated()) return;
    for (const WorkerProcess& worker : assigner.workers()) visit(*worker.dispatcher);
  }

  Supervisor supervisor;
  ActiveWorkers active;
  /// In a sandbox its queue has no calls, and only tells workers when to wake the parent.
  const std::shared_ptr<Dispatcher> pool_lane;
  Assigner assigner;
  Collector collector;
  Recovery recovery;
  std::deque<std::shared_ptr<Lane>> lanes_to_start;  // one for each dedicated worker that has been ordered
};

}  // namespace isopool::detail
