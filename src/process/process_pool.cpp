#include "process/process_pool.hpp"

#include <algorithm>

#include "future/out_of_memory.hpp"
#include "isopool/errors.hpp"
#include "isopool/process_pool_executor.hpp"
#include "isopool/usable_cpus.hpp"
#include "os/error.hpp"
#include "os/signals.hpp"

namespace isopool {
namespace detail {
namespace {

int process_count(const PoolOptions& options) {
  validate(options);
  return options.max_workers ? *options.max_workers : std::min(usable_cpus(), most_workers);
}

[[noreturn, gnu::noinline]] void throw_missing_library(const TaskEntry& task) {
  throw UnregisteredTask("task " + task.name() +
                         " is in a library that was loaded after the pool was made, so the workers do not "
                         "have it; load the library before making the pool or its ForkServer");
}

}  // namespace

ProcessPool::Parts::Parts(ProcessPool& pool, std::unique_ptr<ServerSession> own_session,
                          const PoolOptions& options)
    : PoolParts(pool.scheduler_, pool.loader_, *own_session->server()->heap(),
                {pool.scheduler_.max_workers(), static_cast<bool>(options.initializer), options.start_timeout,
                 !options.idle_timeout.is_never(), options.memory_limit.value_or(0)}),
      session(std::move(own_session)),
      manager(pool.scheduler_, *session, *this, pool.wakeup_, pool.supervised_) {}

ProcessPool::ProcessPool(const PoolOptions& options, const ProcessSettings& settings,
                         std::optional<RankPlace> rank)
    : scheduler_(*this, process_count(options), options),
      parts_(scheduler_.is_inherited()
                 ? nullptr
                 : std::make_unique<Parts>(*this, std::make_unique<ServerSession>(options, settings, rank),
                                           options)),
      code_(parts_ ? parts_->session->server()->code() : nullptr) {}

std::shared_ptr<ProcessPool> ProcessPool::create(const PoolOptions& options, const ProcessSettings& settings,
                                                 std::optional<RankPlace> rank) {
  auto pool = std::make_shared<ProcessPool>(options, settings, rank);
  pool->scheduler_.set_owner(pool);
  if (pool->scheduler_.is_inherited()) return pool;
  try {
    pool->start(pool);
    pool->await_workers();
  } catch (...) {
    pool->scheduler_.shutdown({.kill_running = true});
    throw;
  }
  return pool;
}

void ProcessPool::start(const std::shared_ptr<ProcessPool>& self) {
  Parts& parts = *[&] {
    const Scheduler::Lock lock(scheduler_);
    parts_->collector.links.release_listener =
        std::shared_ptr<ReleaseListener>(self, static_cast<ReleaseListener*>(this));
    wakeup_.open({parts_->collector, parts_->active, *parts_->pool_lane});
    return parts_.get();
  }();
  manager_wakeup_.open(parts.session->wakeup().writer);
  try {
    const std::shared_ptr<Heap> heap = parts.session->server()->heap();
    scheduler_.user_threads.start([heap](Clock::time_point now) { return heap->trim(now); });
    const os::SignalsBlocked blocked;
    manager_thread_ = os::Thread("isopool-manager", [self, &parts] {
      parts.manager.run();
      self->close();
    });
  } catch (...) {
    close();
    throw;
  }
}

void ProcessPool::await_workers() {
  for (;;) {
    const Wait wait = supervised_.watch();
    {
      const Scheduler::Lock lock(scheduler_);
      if (scheduler_.breakdown() && scheduler_.worker_counts.started == 0)
        std::rethrow_exception(scheduler_.breakdown());
      if (!parts_) return;
      const Supervisor& supervisor = parts_->supervisor;
      const bool is_refused =
          supervisor.fork_error() && (supervisor.started() != 0 || !supervisor.is_forking());
      if (is_refused && supervisor.started() == 0) std::rethrow_exception(supervisor.fork_error());
      if (is_refused || supervisor.has_tried_all() || scheduler_.pool_lane().is_closing()) return;
    }
    sleep_on(wait);
  }
}

void ProcessPool::close() noexcept {
  std::unique_ptr<Parts> parts;  // waits for the server, so it goes after the lock
  {
    const Scheduler::Lock lock(scheduler_);
    wakeup_.close();
    parts = std::move(parts_);
  }
  supervised_.notify();
  manager_wakeup_.close();
  parts.reset();
  scheduler_.user_threads.finish();
}

void ProcessPool::join() {
  const std::lock_guard lock(join_mutex_);
  manager_thread_.join();
}

void ProcessPool::admit(Job& job) {
  auto& call = static_cast<WireJob&>(job);
  const TaskRef task = code_->reference_to(*call.task);
  if (!task) throw_missing_library(*call.task);
  call.task_ref = task;
}

// The parts exist for as long as the pool has unfinished jobs or takes new ones.
[[gnu::flatten]] bool ProcessPool::try_start(Job& job) noexcept {
  wakeup_.note_submission();
  return parts_->pool_lane->try_start(job);
}

Dispatcher& ProcessPool::dispatcher_of(const Job& job) noexcept {
  LaneWorkers* const workers = scheduler_.lane_of(job).workers;
  return workers != nullptr ? static_cast<Dispatcher&>(*workers) : *parts_->pool_lane;
}

void ProcessPool::serve(Lane& lane) noexcept {
  if (!parts_) return;
  if (auto* const dispatcher = static_cast<Dispatcher*>(lane.workers)) {
    dispatcher->dispatch();
    return parts_->recovery.check(*dispatcher);
  }
  if (std::exchange(lane.is_started, true)) return;
  if (lane.is_closing()) return scheduler_.end_lane(lane, actor_lost("it was never constructed"));
  try {
    parts_->lanes_to_start.push_back(lane.shared_from_this());
    parts_->supervisor.order_dedicated_worker();
  } catch (const std::bad_alloc&) {
    scheduler_.end_lane(lane, out_of_memory());
  }
}

void ProcessPool::do_upkeep() noexcept {
  while (parts_ && !parts_->collector.allocations.empty()) {
    const Collector::Allocation allocation = parts_->collector.allocations.back();
    parts_->collector.allocations.pop_back();
    allocate(allocation);
  }
  if (parts_) {
    Supervisor& supervisor = parts_->supervisor;
    Dispatcher& pool_lane = *parts_->pool_lane;
    parts_->recovery.check(pool_lane);
    parts_->recovery.check_for_breakdown(pool_lane);
    if (scheduler_.is_drained())
      supervisor.close(scheduler_.is_killing_all() || scheduler_.breakdown(), Clock::now());
    scheduler_.worker_counts.started = supervisor.started();
    supervisor.note_demand(pool_lane.calls.open() + pool_lane.lane.startable());
    parts_->manager.update_alarm();
  }
  scheduler_.user_threads.take_over(scheduler_.deferred);
}

void ProcessPool::allocate(Collector::Allocation allocation) noexcept {
  const std::shared_ptr<Heap> heap = parts_->session->server()->heap();
  std::shared_ptr<Extent> extent;
  int error = 0;
  try {
    const Scheduler::Unlock unlock(scheduler_);
    extent = heap->allocate(allocation.request.size, allocation.request.use);
  } catch (const std::exception&) {
    error = os::current_error_code();
  }
  WorkerProcess* const worker = parts_ ? parts_->supervisor.find(allocation.worker) : nullptr;
  worker != nullptr ? worker->link.grant(extent, error)
                    : scheduler_.user_threads.free_later(std::move(extent));
}

void ProcessPool::withdraw(Job& job) noexcept {
  Dispatcher& dispatcher = dispatcher_of(job);
  dispatcher.withdraw(job);
  // Now, so that the caller learns whether its kill succeeds. A worker that has gone on to another call may
  // have given this one back.
  if (scheduler_.interruption_of(job) == Interruption::kill) parts_->collector.collect();
  parts_->recovery.check(dispatcher);
}

void ProcessPool::update_all() noexcept {
  if (!parts_) return;
  parts_->pool_lane->update_all();
  for (const WorkerProcess& worker : parts_->supervisor.workers()) {
    if (worker.id.is_dedicated()) worker.dispatcher->update_all();
  }
}

std::size_t ProcessPool::count_running() noexcept {
  if (!parts_) return 0;
  parts_->collector.collect();
  scheduler_.worker_counts.started = parts_->supervisor.started();
  std::size_t running = parts_->pool_lane->count_taken() + loader_.loading();
  for (const WorkerProcess& worker : parts_->active.list()) {
    if (worker.id.is_dedicated()) running += worker.dispatcher->count_taken();
  }
  return running;
}

void ProcessPool::resize(int max_workers) {
  if (!parts_) return;
  parts_->supervisor.resize(max_workers);
  for (WorkerProcess& worker : parts_->supervisor.workers()) {
    if (worker.is_retiring) parts_->active.wake(worker);
  }
}

// The thread that frees an array may hold the pool's lock. Without memory, the next release announces this
// one too.
void ProcessPool::note_release() noexcept {
  if (!scheduler_.is_inherited())
    static_cast<void>(scheduler_.user_threads.try_post([this] { announce_releases(); }));
}

void ProcessPool::announce_releases() noexcept {
  const Scheduler::Lock lock(scheduler_);
  if (!parts_) return;
  for (WorkerProcess& worker : parts_->supervisor.workers()) {
    if (worker.takes_calls() && worker.link.announce_releases()) parts_->active.wake(worker);
  }
}

std::vector<pid_t> ProcessPool::worker_pids() {
  scheduler_.check_process();
  std::vector<pid_t> pids;
  const Scheduler::Lock lock(scheduler_);
  if (!parts_) return pids;
  for (const WorkerProcess& worker : parts_->supervisor.workers()) {
    if (worker.pid != 0) pids.push_back(worker.pid);
  }
  return pids;
}

ProcessPool::Condition ProcessPool::condition() {
  const Scheduler::Lock lock(scheduler_);
  return {parts_ ? parts_->supervisor.available() : 0, scheduler_.worker_counts, scheduler_.breakdown()};
}

void ProcessPool::insist_on_workers() noexcept {
  const Scheduler::Lock lock(scheduler_);
  if (parts_) parts_->manager.insist_on_workers();
}

}  // namespace detail

template <std::same_as<detail::ProcessPool> Pool>
ProcessPoolExecutor::ProcessPoolExecutor(const std::shared_ptr<Pool>& pool) noexcept
    : BasicExecutor(pool->scheduler().share()), pool_(*pool) {}

ProcessPoolExecutor::ProcessPoolExecutor() : ProcessPoolExecutor(PoolOptions{}) {}

ProcessPoolExecutor::ProcessPoolExecutor(int max_workers)
    : ProcessPoolExecutor(PoolOptions{.max_workers = max_workers}) {}

ProcessPoolExecutor::ProcessPoolExecutor(const PoolOptions& options)
    : ProcessPoolExecutor(detail::ProcessPool::create(options, detail::ProcessSettings::capture())) {}

std::vector<pid_t> ProcessPoolExecutor::worker_pids() const { return pool_.worker_pids(); }

}  // namespace isopool
