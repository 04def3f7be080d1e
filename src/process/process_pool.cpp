#include "process/process_pool.hpp"

#include <algorithm>

#include "future/out_of_memory.hpp"
#include "isopool/errors.hpp"
#include "isopool/process_pool_executor.hpp"
#include "isopool/usable_cpus.hpp"
#include "os/affinity.hpp"
#include "os/error.hpp"
#include "os/modules.hpp"
#include "os/proc.hpp"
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
                          const PoolOptions& options, bool may_be_static)
    : PoolParts(pool.scheduler_, pool.loader_, *own_session->server()->heap(),
                {pool.scheduler_.max_workers(), static_cast<bool>(options.initializer), options.start_timeout,
                 !options.idle_timeout.is_never(), options.memory_limit.value_or(0)}),
      session(std::move(own_session)),
      manager(pool.scheduler_, *session, *this, pool.wakeup_, pool.supervised_, may_be_static) {}

ProcessPool::ProcessPool(const PoolOptions& options) : scheduler_(*this, process_count(options), options) {}

std::shared_ptr<ProcessPool> ProcessPool::create(const PoolOptions& options) {
  auto pool = std::make_shared<ProcessPool>(options);
  pool->scheduler_.set_owner(pool);
  return pool;
}

void ProcessPool::start(const PoolOptions& given, const ProcessSettings& settings,
                        std::optional<RankPlace> rank, bool may_be_static) {
  if (scheduler_.is_inherited()) return;
  const PoolOptions options = with_sandbox_defaults(given);
  const os::Unbound unbound;
  auto parts = std::make_unique<Parts>(
      *this, std::make_unique<ServerSession>(options, scheduler_.max_workers(), settings, rank), options,
      may_be_static);
  code_ = parts->session->server()->code();
  try {
    start_threads(std::move(parts));
    await_workers();
  } catch (...) {
    scheduler_.shutdown({.kill_running = true});
    throw;
  }
}

void ProcessPool::start_threads(std::unique_ptr<Parts> made) {
  const std::shared_ptr<ProcessPool> self(scheduler_.share(), this);
  Parts& parts = *made;
  {
    const Scheduler::Lock lock(scheduler_);
    parts_ = std::move(made);
    parts.collector.links.release_listener =
        std::shared_ptr<ReleaseListener>(self, static_cast<ReleaseListener*>(this));
    wakeup_.open(parts);
  }
  manager_wakeup_.open(parts.session->wakeup().writer);
  try {
    const std::shared_ptr<Heap> heap = parts.session->server()->heap();
    scheduler_.user_threads.start([heap, windows = parts.session->windows()](Clock::time_point now) {
      return std::min(heap->trim(now), windows ? windows->trim(now) : never);
    });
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
  return parts_->try_start(job);
}

Dispatcher& ProcessPool::dispatcher_of(const Job& single) noexcept {
  Dispatcher* found = parts_->pool_lane.get();
  parts_->for_each_dispatcher(scheduler_.lane_of(single), [&](Dispatcher& dispatcher) ISOPOOL_LOCKED {
    if (dispatcher.call_of(single) != nullptr) found = &dispatcher;
  });
  return *found;
}

void ProcessPool::serve(Lane& lane) noexcept {
  if (!parts_) return;
  if (!lane.is_dedicated() && lane.spare != spare_) replace_spare(lane.spare);
  if (lane.workers != nullptr) return parts_->dispatch(lane);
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
    Collector::Order order = std::move(parts_->collector.allocations.back());
    parts_->collector.allocations.pop_back();
    allocate(std::move(order));
  }
  if (parts_) {
    Supervisor& supervisor = parts_->supervisor;
    Dispatcher& pool_lane = *parts_->pool_lane;
    parts_->recovery.check(pool_lane);
    parts_->recovery.check_for_breakdown(pool_lane);
    if (scheduler_.is_drained())
      supervisor.close(scheduler_.is_killing_all() || scheduler_.breakdown(), Clock::now());
    scheduler_.worker_counts.started = supervisor.started();
    if (supervisor.has_dormant_slots())
      supervisor.note_demand(parts_->open_calls() + pool_lane.lane.startable());
    parts_->manager.update_alarm();
  }
  scheduler_.user_threads.take_over(scheduler_.deferred);
}

void ProcessPool::allocate(Collector::Order order) noexcept {
  // The thread at hand may be the manager, whose deadlines must not wait for a long copy.
  constexpr std::uint64_t longest_copy_here = std::uint64_t{8} << 20;
  const bool is_long = order.request.original && order.request.size > longest_copy_here;
  if (is_long && scheduler_.user_threads.try_post([this, order] {
        const Scheduler::Lock lock(scheduler_);
        if (parts_) allocate_here(order);
      })) {
    return scheduler_.user_threads.free_later(std::move(order));
  }
  allocate_here(std::move(order));
}

void ProcessPool::allocate_here(Collector::Order order) noexcept {
  const std::shared_ptr<Heap> heap = parts_->session->server()->heap();
  std::shared_ptr<Extent> extent;
  int error = 0;
  {
    const Scheduler::Unlock unlock(scheduler_);
    try {
      extent = order.request.make(*heap);
    } catch (const std::exception&) {
      error = os::current_error_code();
      order.request.original.reset();
    }
  }
  WorkerProcess* const worker = parts_ ? parts_->supervisor.find(order.worker) : nullptr;
  if (worker != nullptr) worker->link.grant(order.request, extent, error, parts_->collector.links);
  // These may be the last holds on some of that memory.
  if (worker == nullptr || order.request.original)
    scheduler_.user_threads.free_later(std::pair(std::move(extent), std::move(order)));
}

void ProcessPool::update_all() noexcept {
  if (!parts_) return;
  parts_->pool_lane->update_all();
  for (const WorkerProcess& worker : parts_->supervisor.workers()) {
    if (worker.dispatcher != parts_->pool_lane) worker.dispatcher->update_all();
  }
}

void ProcessPool::catch_up() noexcept {
  if (!parts_) return;
  parts_->collector.collect();
  scheduler_.worker_counts.started = parts_->supervisor.started();
}

std::size_t ProcessPool::count_running(Lane& lane) noexcept {
  std::size_t running = lane.loading;
  if (parts_)
    parts_->for_each_dispatcher(
        lane, [&](Dispatcher& dispatcher) ISOPOOL_LOCKED { running += dispatcher.count_taken(); });
  return running;
}

Runner::Occupancy ProcessPool::occupancy() noexcept {
  if (!parts_) return {};
  Lane& lane = scheduler_.pool_lane();
  return {parts_->supervisor.capacity(), scheduler_.enqueued(lane) > count_running(lane)};
}

bool ProcessPool::can_go_on_alone() noexcept {
  return parts_ && (scheduler_.relief.has_moving_work() || parts_->supervisor.is_forking() ||
                    parts_->supervisor.next_start() != never);
}

void ProcessPool::resize(int max_workers) {
  if (!parts_) return;
  parts_->supervisor.resize(max_workers);
  wake_retiring_workers();
}

void ProcessPool::replace_spare(std::uint64_t serial) noexcept {
  spare_ = serial;
  parts_->supervisor.retire_spares();
  wake_retiring_workers();
  try {
    if (serial != 0) parts_->supervisor.order_spare();
  } catch (const std::exception&) {
    scheduler_.relief.note_spare_failure(current_error());
  }
}

void ProcessPool::wake_retiring_workers() noexcept {
  for (WorkerProcess& worker : parts_->supervisor.workers()) {
    if (worker.is_retiring) parts_->active.wake(worker);
  }
}

// The thread that frees an array may hold the pool's lock. Without memory, workers keep the value until they
// end.
void ProcessPool::note_release(Region region) noexcept {
  if (!scheduler_.is_inherited())
    static_cast<void>(scheduler_.user_threads.try_post([this, region] { announce_release(region.offset); }));
}

void ProcessPool::announce_release(std::uint64_t offset) {
  const Scheduler::Lock lock(scheduler_);
  if (!parts_) return;
  for (WorkerProcess& worker : parts_->supervisor.workers()) {
    if (worker.link.announce_release(offset)) parts_->active.wake(worker);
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
  return {parts_ ? parts_->supervisor.available() : 0, parts_ ? parts_->supervisor.capacity() : 0,
          scheduler_.worker_counts, scheduler_.relief.spare_failure(), scheduler_.breakdown()};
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
    : ProcessPoolExecutor(detail::ProcessPool::create(options)) {
  // With no other thread, any static that is under construction at the fork is this thread's.
  const bool forks_here =
      options.fork_server == nullptr && options.start_method == StartMethod::fork && !options.sandbox;
  const bool may_be_static =
      forks_here && (!os::has_other_threads() || os::loaded_modules().find(this) != nullptr);
  pool_.start(options, detail::ProcessSettings::capture(), std::nullopt, may_be_static);
}

std::vector<pid_t> ProcessPoolExecutor::worker_pids() const { return pool_.worker_pids(); }

}  // namespace isopool
