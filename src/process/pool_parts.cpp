#include "process/pool_parts.hpp"

#include <utility>

namespace isopool::detail {

PoolParts::PoolParts(Scheduler& own_scheduler, ResultLoader& loader, Heap& heap,
                     const Supervisor::Policy& policy) ISOPOOL_LOCKS_UNCHECKED
    : scheduler(own_scheduler),
      supervisor(policy),
      pool_lane(std::make_shared<Dispatcher>(scheduler, supervisor, active, scheduler.pool_lane())),
      assigner(scheduler, supervisor),
      collector(scheduler, supervisor, active, *pool_lane, loader, heap),
      recovery(scheduler, supervisor, collector) {
  scheduler.pool_lane().workers = pool_lane.get();
}

std::unique_ptr<WorkerProcess> PoolParts::make_worker(WorkerId id, Lane* lane, const os::Descriptor& mailbox,
                                                      const std::shared_ptr<OwnedHeap>& window,
                                                      const LentList& initializer) {
  std::shared_ptr<Dispatcher> dispatcher = pool_lane;
  if (lane != nullptr || window)
    dispatcher = std::make_shared<Dispatcher>(scheduler, supervisor, active,
                                              lane != nullptr ? *lane : pool_lane->lane);
  std::unique_ptr<WorkerLink::Sandboxed> sandboxed;
  if (window) {
    sandboxed = std::make_unique<WorkerLink::Sandboxed>(WorkerLink::Sandboxed{
        window, {dispatcher->calls, lane != nullptr ? nullptr : &initializer, scheduler.user_threads}});
  }
  auto worker = std::make_unique<WorkerProcess>(id, mailbox, std::move(sandboxed));
  if (window)
    worker->monitor = std::make_unique<CallMonitor>(scheduler, supervisor, *worker, dispatcher->calls);
  worker->dispatcher = std::move(dispatcher);
  return worker;
}

WorkerProcess& PoolParts::add_worker(std::unique_ptr<WorkerProcess> made, std::size_t max_tasks,
                                     Clock::time_point now) noexcept {
  WorkerProcess& worker = supervisor.add(std::move(made), now);
  worker.dispatcher->add_worker(worker);
  if (worker.is_sandboxed() && !worker.id.is_dedicated()) assigner.add(worker, max_tasks);
  return worker;
}

void PoolParts::dispatch(Lane& lane) noexcept {
  lane.is_dedicated() ? static_cast<Dispatcher*>(lane.workers)->dispatch() : refill();
  check_claims(lane);
}

void PoolParts::withdraw(Job& job) noexcept {
  Lane& lane = scheduler.lane_of(job);
  for_each_dispatcher(lane, [&](Dispatcher& dispatcher) ISOPOOL_LOCKED { dispatcher.withdraw(job); });
  // Now, so that the caller learns whether its kill succeeds. A worker that has gone on to another call may
  // have given this one back.
  if (scheduler.interruption_of(job) == Interruption::kill) collector.collect();
  check_claims(lane);
}

void PoolParts::check_claims(Lane& lane) noexcept {
  for_each_dispatcher(lane, [&](Dispatcher& dispatcher) ISOPOOL_LOCKED { recovery.check(dispatcher); });
}

}  // namespace isopool::detail
