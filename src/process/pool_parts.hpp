#pragma once

#include <deque>
#include <memory>

#include "process/recovery.hpp"

namespace isopool::detail {

/// The parts of a process pool that its lock guards. None of them has a thread, or talks to the fork server.
struct PoolParts {
  PoolParts(Scheduler& scheduler, ResultLoader& loader, Heap& heap,
            const Supervisor::Policy& policy) ISOPOOL_LOCKS_UNCHECKED
      : supervisor(policy),
        pool_lane(std::make_shared<Dispatcher>(scheduler, supervisor, active, scheduler.pool_lane())),
        collector(scheduler, supervisor, active, *pool_lane, loader, heap),
        recovery(scheduler, supervisor, collector) {
    scheduler.pool_lane().workers = pool_lane.get();
  }

  Supervisor supervisor;
  ActiveWorkers active;
  const std::shared_ptr<Dispatcher> pool_lane;
  Collector collector;
  Recovery recovery;
  std::deque<std::shared_ptr<Lane>> lanes_to_start;  // one for each dedicated worker that has been ordered
};

}  // namespace isopool::detail
