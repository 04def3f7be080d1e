#include "process/assigner.hpp"

#include <algorithm>
#include <utility>

namespace isopool::detail {
namespace {

/// Counts the calls that the worker has got rid of since the last tick.
std::size_t closed_in_this_tick(const WorkerProcess& worker) noexcept {
  const CallTable& calls = worker.dispatcher->calls;
  return calls.closed() - worker.share.closed_before;
}

/// Returns how many open calls the worker may have. A call that is taken back still counts towards
/// `max_tasks_per_worker`, since the worker may have read it. So few are risked near that limit.
std::size_t depth_of(const WorkerProcess& worker) noexcept {
  const WorkerProcess::Share& share = worker.share;
  return 1 + std::min(std::max(share.closed_in_last_tick, closed_in_this_tick(worker)) / 2,
                      share.tasks_left / 64);
}

}  // namespace

void Assigner::add(WorkerProcess& worker, std::size_t max_tasks) noexcept {
  worker.share.tasks_left = max_tasks;
  workers_.push_back(worker);
}

WorkerProcess* Assigner::least_busy() noexcept {
  WorkerProcess* best = nullptr;
  std::size_t lowest = std::numeric_limits<std::size_t>::max();
  for (WorkerProcess& worker : workers_) {
    const std::size_t open = worker.dispatcher->calls.open();
    if (!worker.takes_calls() || worker.share.tasks_left == 0 || open >= depth_of(worker)) continue;
    // An idle worker that is awake starts sooner than one that sleeps.
    const std::size_t load = 2 * open + (open == 0 && worker.link.is_asleep() ? 1 : 0);
    if (load == 0) return &worker;
    if (load < std::exchange(lowest, std::min(lowest, load))) best = &worker;
  }
  return best;
}

bool Assigner::try_assign(const Slice& slice, WorkerProcess& worker) noexcept {
  if (!worker.dispatcher->try_post(slice)) return false;
  worker.share.tasks_left -= is_group(*slice.job) ? 1 : slice.count;
  worker.has_begun_a_task = true;  // so that no input can make the pool believe that its workers cannot start
  if (worker.dispatcher->calls.open() > 1 && next_tick_ == never) {
    next_tick_ = Clock::now() + tick;
    scheduler_.note_change(lane_);  // so that the manager's alarm is set
  }
  return true;
}

void Assigner::dispatch() noexcept {
  for (WorkerProcess& worker : workers_) wind_down(worker);
  while (lane_.startable() != 0) {
    Slice slice = lane_.backlog.peek(scheduler_.max_workers());
    if (const StartOrder order(slice); order < std::exchange(last_posted_, order)) {
      for (const WorkerProcess& worker : workers_) worker.dispatcher->make_way_for(order);
      continue;
    }
    WorkerProcess* const worker = least_busy();
    if (worker == nullptr) break;
    if (!is_group(*slice.job))
      slice.count = static_cast<ItemIndex>(std::min<std::size_t>(slice.count, worker->share.tasks_left));
    if (!try_assign(slice, *worker)) break;
    lane_.backlog.pop(slice);
  }
  for (const WorkerProcess& worker : workers_) {
    worker.dispatcher->commit_and_wake();
    worker.monitor->follow();
  }
}

[[gnu::noinline]] bool Assigner::try_start(Job& job) noexcept {
  if (last_posted_.negated_priority > 0 || supervisor_.has_dormant_slots()) return false;
  WorkerProcess* const worker = least_busy();
  if (lane_.backlog.items() != 0) {
    if (worker == nullptr) lane_.backlog.push(job);
    return worker == nullptr;
  }
  if (worker == nullptr || !try_assign({&job, 0, 1}, *worker)) return false;
  job.scheduling.handed_out = 1;
  last_posted_ = StartOrder(job, 1);
  worker->dispatcher->commit_and_wake();
  if (worker->dispatcher->calls.needs_audit()) scheduler_.note_change(lane_);
  return true;
}

void Assigner::wind_down(WorkerProcess& worker) noexcept {
  if (worker.takes_calls() && worker.share.tasks_left != 0) return;
  const bool is_killed = worker.kill_reason != KillReason::none;
  // What becomes of a killed worker's first call is decided at its death.
  if (!worker.takes_calls()) worker.dispatcher->take_back_beyond(is_killed ? 1 : 0);
  if (worker.stage == WorkerProcess::Stage::ready && !is_killed && worker.dispatcher->calls.open() == 0)
    supervisor_.dismiss(worker, Clock::now());
}

void Assigner::rebalance(Clock::time_point now) noexcept {
  if (now < next_tick_) return;
  next_tick_ = never;
  for (WorkerProcess& worker : workers_) {
    Dispatcher& own = *worker.dispatcher;
    worker.share.closed_in_last_tick = closed_in_this_tick(worker);
    own.take_back_beyond(depth_of(worker));
    worker.share.closed_before = own.calls.closed();
    if (own.calls.open() > 1 && own.calls.unclaimed() != 0) next_tick_ = now + tick;
  }
  scheduler_.note_change(lane_);
}

}  // namespace isopool::detail
