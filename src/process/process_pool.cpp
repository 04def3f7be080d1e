#include "process/process_pool.hpp"

#include <algorithm>

#include "isopool/errors.hpp"
#include "isopool/process_pool_executor.hpp"
#include "isopool/usable_cpus.hpp"
#include "os/error.hpp"
#include "os/signals.hpp"
#include "os/spinner.hpp"

namespace isopool {
namespace detail {
namespace {

int process_count(const PoolOptions& options) {
  validate(options);
  return options.max_workers ? *options.max_workers : std::min(usable_cpus(), most_workers);
}

}  // namespace

ProcessPool::Parts::Parts(ProcessPool& pool, const PoolOptions& options, const ProcessSettings& settings,
                          std::optional<RankPlace> rank)
    : session(options, settings, rank),
      supervisor({pool.scheduler_.max_workers(), static_cast<bool>(options.initializer),
                  options.start_timeout, !options.idle_timeout.is_never(), options.memory_limit.value_or(0)}),
      dispatcher(pool.scheduler_, supervisor),
      collector(pool.scheduler_, supervisor, dispatcher, pool.loader_, *session.server()->heap()),
      recovery(pool.scheduler_, supervisor, dispatcher, collector, pool.loader_),
      manager(pool.scheduler_, session, supervisor, dispatcher, collector, recovery, pool.supervised_) {}

ProcessPool::ProcessPool(const PoolOptions& options, const ProcessSettings& settings,
                         std::optional<RankPlace> rank)
    : scheduler_(*this, process_count(options), options),
      loader_(scheduler_, options.stack_size),
      parts_(scheduler_.is_inherited() ? nullptr : std::make_unique<Parts>(*this, options, settings, rank)),
      code_(parts_ ? parts_->session.server()->code() : nullptr) {}

std::shared_ptr<ProcessPool> ProcessPool::create(const PoolOptions& options, const ProcessSettings& settings,
                                                 std::optional<RankPlace> rank) {
  auto pool = std::make_shared<ProcessPool>(options, settings, rank);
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
    parts_->collector.set_release_listener({self, static_cast<ReleaseListener*>(this)});
    return parts_.get();
  }();
  manager_wakeup_.open(parts.session.wakeup().writer);
  try {
    const std::shared_ptr<Heap> heap = parts.session.server()->heap();
    loader_.start(self, [heap](Clock::time_point now) { return heap->trim(now); });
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
      if (scheduler_.breakdown() && scheduler_.worker_counts().started == 0)
        std::rethrow_exception(scheduler_.breakdown());
      if (!parts_) return;
      const Supervisor& supervisor = parts_->supervisor;
      const bool is_refused =
          supervisor.fork_error() && (supervisor.started() != 0 || !supervisor.is_forking());
      if (is_refused && supervisor.started() == 0) std::rethrow_exception(supervisor.fork_error());
      if (is_refused || supervisor.has_tried_all() || scheduler_.is_closing()) return;
    }
    sleep_on(wait);
  }
}

void ProcessPool::close() noexcept {
  std::unique_ptr<Parts> parts;  // waits for the server, so it goes after the lock
  {
    const Scheduler::Lock lock(scheduler_);
    parts = std::move(parts_);
  }
  supervised_.notify();
  manager_wakeup_.close();
  parts.reset();
  loader_.finish();
}

void ProcessPool::join() {
  const std::lock_guard lock(join_mutex_);
  manager_thread_.join();
  loader_.join();
}

void ProcessPool::detach() noexcept {
  manager_thread_.detach();
  loader_.detach();
}

void ProcessPool::admit(Job& job) {
  auto& call = static_cast<WireJob&>(job);
  const TaskRef task = code_->reference_to(*call.task);
  if (!task) {
    throw UnregisteredTask("task " + call.task->name() +
                           " is in a library that was loaded after the pool was made, so the workers do not "
                           "have it; load the library before making the pool or its ForkServer");
  }
  call.task_ref = task;
}

void ProcessPool::dispatch() noexcept {
  if (!parts_) return;
  // A submitter that has got this far ahead of the manager collects for it.
  if (parts_->dispatcher.calls().is_window_full()) parts_->collector.collect();
  parts_->dispatcher.dispatch();
}

void ProcessPool::take_back(Job& job) noexcept {
  if (parts_) parts_->dispatcher.take_back(job);
}

void ProcessPool::resize(int max_workers) {
  if (!parts_) return;
  ActiveWorkers& active = parts_->dispatcher.workers();
  active.reserve(max_workers);
  parts_->supervisor.resize(max_workers);
  for (WorkerProcess& worker : parts_->supervisor.workers()) {
    if (worker.is_retiring) active.wake(worker);
  }
}

// The thread that frees an array may hold the pool's lock.
void ProcessPool::note_release() noexcept {
  if (scheduler_.is_inherited()) return;
  try {
    CallbackQueue work;
    work.push(make_callback([this](CallbackQueue& /*due*/) {
      const Scheduler::Lock lock(scheduler_);
      if (parts_) parts_->collector.announce_releases();
    }));
    loader_.post(work);
  } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): the next release announces this one too
  }
}

void ProcessPool::withdraw(Job* job) noexcept {
  if (!parts_) return;
  parts_->dispatcher.withdraw(job);
  // Now, so that the caller learns whether its kill succeeds. A worker that has gone on to another call may
  // have given this one back.
  if (job != nullptr && scheduler_.interruption_of(*job) == Interruption::kill) parts_->collector.collect();
  parts_->recovery.check();
}

void ProcessPool::send_flow(Job* job) noexcept {
  if (parts_) parts_->dispatcher.send_flow(job);
}

bool ProcessPool::has_started(const Job& job) noexcept { return parts_->dispatcher.has_started(job); }

std::size_t ProcessPool::count_running() noexcept {
  if (!parts_) return 0;
  parts_->collector.collect();
  scheduler_.worker_counts().started = parts_->supervisor.started();
  return parts_->dispatcher.count_taken() + loader_.loading();
}

void ProcessPool::before_unlock() noexcept {
  while (parts_) {
    parts_->recovery.check();
    while (scheduler_.actors().has_changes()) parts_->dispatcher.serve(*scheduler_.actors().take_changed());
    if (scheduler_.is_drained()) {
      parts_->supervisor.close(scheduler_.is_killing_all() || scheduler_.breakdown(), Clock::now());
    }
    scheduler_.worker_counts().started = parts_->supervisor.started();
    parts_->supervisor.note_demand(parts_->dispatcher.calls().open() + scheduler_.waiting());
    parts_->manager.update_alarm();
    if (!parts_->collector.has_allocations()) break;
    allocate(parts_->collector.take_allocation());
  }
  loader_.take_deferred();
}

void ProcessPool::allocate(const Collector::Allocation& request) noexcept {
  const std::shared_ptr<Heap> heap = parts_->session.server()->heap();
  std::shared_ptr<Extent> extent;
  int error = 0;
  try {
    const Scheduler::Unlock unlock(scheduler_);
    extent = heap->allocate(request.size, request.use);
  } catch (const std::exception&) {
    error = os::current_error_code();
  }
  if (parts_) parts_->collector.grant(request.worker, std::move(extent), error);
}

void ProcessPool::assist(const Wait& wait) {
  // A load() cannot be cut short, so a wait with a deadline leaves it to the loader.
  ResultLoader::Waiter waiter{wait.deadline == never ? wait.job : nullptr, std::nullopt};
  os::Spinner spinner;
  for (bool is_first = true, is_polling = false, is_patient = true;;
       is_patient = !has_passed(wait.deadline) && spinner.spin()) {
    const Scheduler::Lock lock(scheduler_);
    if (!parts_) return;
    Collector& collector = parts_->collector;
    if (std::exchange(is_first, false) && !has_passed(wait.deadline)) {
      const Collector::Pause pause = collector.pause_for_waiter();
      if (pause == Collector::Pause::sleep) return;
      if (pause == Collector::Pause::yield) {
        spinner.yield_from_now();
        continue;
      }
    }
    collector.collect(&waiter);
    const auto has_result = [&] { return wait.is_over() || waiter.outcome; };
    if (!is_patient || has_result() || (spinner.will_yield() && collector.is_saturated())) {
      if (is_polling) collector.end_polling(&waiter);
      break;
    }
    if (std::exchange(is_polling, true)) continue;
    collector.begin_polling();
    if (const std::optional<Collector::Nap> nap = collector.take_nap(&waiter); nap && !has_result()) {
      {
        const Scheduler::Unlock unlock(scheduler_);
        nap->sleep_until(wait.deadline);
      }
      if (parts_) collector.end_nap();
    }
  }
  if (waiter.outcome) loader_.load(std::move(*waiter.outcome));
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
  return {parts_ ? parts_->supervisor.available() : 0, scheduler_.worker_counts(), scheduler_.breakdown()};
}

void ProcessPool::insist_on_workers() noexcept {
  const Scheduler::Lock lock(scheduler_);
  if (parts_) parts_->manager.insist_on_workers();
}

}  // namespace detail

template <std::same_as<detail::ProcessPool> Pool>
ProcessPoolExecutor::ProcessPoolExecutor(const std::shared_ptr<Pool>& pool) noexcept
    : BasicExecutor(detail::backend_of(pool)), pool_(*pool) {}

ProcessPoolExecutor::ProcessPoolExecutor() : ProcessPoolExecutor(PoolOptions{}) {}

ProcessPoolExecutor::ProcessPoolExecutor(int max_workers)
    : ProcessPoolExecutor(PoolOptions{.max_workers = max_workers}) {}

ProcessPoolExecutor::ProcessPoolExecutor(const PoolOptions& options)
    : ProcessPoolExecutor(detail::ProcessPool::create(options, detail::ProcessSettings::capture())) {}

std::vector<pid_t> ProcessPoolExecutor::worker_pids() const { return pool_.worker_pids(); }

}  // namespace isopool
