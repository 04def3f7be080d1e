#include "thread/thread_pool.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>

#include "future/out_of_memory.hpp"
#include "future/sleeper.hpp"
#include "isopool/errors.hpp"
#include "isopool/thread_pool_executor.hpp"
#include "isopool/usable_cpus.hpp"
#include "stream/stream_buffer.hpp"

namespace isopool {
namespace detail {
namespace {

int thread_count(const PoolOptions& options) {
  if (options.sandbox) {
    throw std::invalid_argument(
        "isopool: threads cannot be sandboxed, since they share the program's memory; use a "
        "ProcessPoolExecutor");
  }
  validate(options);
  return options.max_workers ? *options.max_workers : std::min(32, usable_cpus() + 4);
}

}  // namespace

ThreadPool::ThreadPool(const PoolOptions& options)
    : scheduler_(*this, thread_count(options), options),
      slots_(scheduler_, scheduler_.pool_lane(), scheduler_.max_workers()),
      options_{options.initializer, options.start_timeout,
               options.max_tasks_per_worker.value_or(std::numeric_limits<std::size_t>::max()),
               options.idle_timeout},
      stack_size_(options.stack_size.value_or(os::default_stack_size())) {}

std::shared_ptr<Backend> ThreadPool::create(const PoolOptions& options) {
  const auto pool = std::make_shared<ThreadPool>(options);
  Scheduler& scheduler = pool->scheduler_;
  scheduler.set_owner(pool);
  try {
    if (options.on_task_done && !scheduler.is_inherited()) scheduler.user_threads.start();
  } catch (...) {
    scheduler.shutdown({});
    throw;
  }
  return scheduler.share();
}

void ThreadPool::admit(Job& job) {
  if (stream_of(job) != nullptr) has_had_a_stream_ = true;
  // Without one thread the job would never run, so here a failure to start it reaches the submitter.
  if (keeps_a_thread_.load(std::memory_order_relaxed) || (job.extras && job.extras->lane)) return;
  const Scheduler::Lock lock(scheduler_);
  if (slots_.are_all_vacant() && !slots_.lane.is_closing()) start_thread(slots_);
}

void ThreadPool::start_thread(ThreadSlots& slots, std::uint64_t spare,
                              const std::function<void(ThreadSlot&)>& at_end) {
  const bool is_dedicated = slots.lane.is_dedicated();
  ThreadSlot& slot = slots.occupy(spare);
  const std::uint64_t serial = next_serial_++;
  ++scheduler_.worker_counts.started;
  try {
    const Scheduler::Unlock unlock(scheduler_);
    if (is_dedicated) scheduler_.user_threads.start();
    const os::LockGuard guard(threads_mutex_);
    // The new thread joins the slot's last one, which may be the thread that is starting it.
    const auto last = std::make_shared<os::Thread>(std::move(slot.thread));
    try {
      const auto body = [=, this, self = scheduler_.share(), &slots, &slot] {
        signal_mask_.apply_to_this_thread();
        if (cpus_) {
          cpus_->apply_to_this_thread();
          os::keep_openmp_from_binding_this_thread();
        }
        last->join();
        const WorkerThread::Options defaults;
        WorkerThread(scheduler_, slots, slot, serial, is_dedicated ? defaults : options_).run();
        if (at_end) at_end(slot);
      };
      slot.thread = os::Thread(is_dedicated ? "isopool-actor" : "isopool-t" + std::to_string(slot.index),
                               body, stack_size_);
    } catch (...) {
      slot.thread = std::move(*last);
      throw;
    }
  } catch (...) {
    --scheduler_.worker_counts.started;
    --slots.starting;
    slots.vacate(slot);
    throw;
  }
  if (!is_dedicated) keeps_a_thread_.store(options_.idle_timeout.is_never(), std::memory_order_relaxed);
}

void ThreadPool::start_dedicated(Lane& lane) noexcept {
  auto started = dedicated_.end();
  try {
    started = dedicated_.emplace(dedicated_.end(), scheduler_, lane);
    start_thread(started->slots, 0, [this, started](ThreadSlot& slot) {
      os::Thread before;
      {
        const os::LockGuard guard(threads_mutex_);
        before = std::exchange(last_ended_, std::move(slot.thread));
      }
      before.join();
      const Scheduler::Lock lock(scheduler_);
      end_dedicated(started, actor_lost("it has ended"));
    });
  } catch (const std::exception&) {
    const std::exception_ptr loss = actor_lost("its thread could not be started", current_error());
    started != dedicated_.end() ? end_dedicated(started, loss) : scheduler_.end_lane(lane, loss);
  }
}

void ThreadPool::replace_spare() noexcept {
  spare_ = slots_.lane.spare;
  slots_.for_each([](ThreadSlot& slot) {
    if (slot.spare != 0) slot.wakeup.notify();
  });
  try {
    if (spare_ == 0) return;
    // The spare's initializer would only wait as that one does.
    if (slots_.starting != 0) throw BrokenExecutor("the pool's initializer waits");
    start_thread(slots_, spare_);
  } catch (const std::exception&) {
    scheduler_.relief.note_spare_failure(current_error());
  }
}

void ThreadPool::end_dedicated(DedicatedLanes::iterator ended, const std::exception_ptr& loss) noexcept {
  scheduler_.end_lane(*ended->lane, loss);
  dedicated_.erase(ended);
  slots_.changed.notify();
}

bool ThreadPool::needs_timer() noexcept {
  const std::size_t about_to_look = slots_.searching + (options_.initializer ? 0 : slots_.starting);
  return slots_.lane.startable() > about_to_look || scheduler_.awaiting() != 0 ||
         (timer_.next_deadline() != never && scheduler_.unfinished() != 0) ||
         ((!dedicated_.empty() || has_had_a_stream_) && !scheduler_.is_drained());
}

void ThreadPool::start_timer() noexcept {
  has_timer_ = true;
  try {
    const Scheduler::Unlock unlock(scheduler_);
    const os::LockGuard guard(threads_mutex_);
    const os::SignalsBlocked blocked;
    const auto body = [this, self = scheduler_.share()] {
      timer_.run();
      const Scheduler::Lock lock(scheduler_);
      has_timer_ = false;
      slots_.changed.notify();
    };
    timer_thread_ = os::Thread("isopool-timer", body, stack_size_);
  } catch (const std::exception&) {
    has_timer_ = false;  // workers still start nothing late
    timer_retry_ = Clock::now() + std::chrono::milliseconds(100);
    slots_.changed.notify();
    return;
  }
  slots_.has_timer = true;
}

void ThreadPool::wake_for_request() noexcept {
  timer_.wake();
  slots_.for_each([](ThreadSlot& slot) {
    slot.run.needs_attention = true;
    slot.wakeup.notify();
  });
}

void ThreadPool::serve(Lane& lane) noexcept {
  if (auto* const slots = static_cast<ThreadSlots*>(lane.workers)) {
    slots->update_news();
    slots->wake_for_backlog();
    if (slots == &slots_ && lane.spare != spare_) replace_spare();
  } else if (lane.is_closing()) {
    scheduler_.end_lane(lane, actor_lost("it was never constructed"));
  } else {
    start_dedicated(lane);
  }
}

void ThreadPool::do_upkeep() noexcept {
  try {
    while (slots_.needs_another_thread()) start_thread(slots_);
  } catch (const std::exception& error) {
    // With any thread left the pool is only smaller for now.
    if (slots_.are_all_vacant())
      scheduler_.break_down(make_error([&] { return BrokenExecutor(error.what()); }));
  }
  if (!has_timer_ && needs_timer() && has_passed(timer_retry_)) start_timer();
  if (has_timer_) timer_.update_alarm();
  if (scheduler_.is_drained()) scheduler_.user_threads.finish();
}

// Running threads read the interruption for themselves, and look again under the lock when they finish.
void ThreadPool::withdraw(Job& job) noexcept {
  if (scheduler_.interruption_of(job) == Interruption::kill) Scheduler::note_kill(job);
  if (is_batch(job)) slots_.for_each([](ThreadSlot& slot) { slot.run.needs_attention = true; });
  send_flow(job);  // it may be waiting in emit()
}

void ThreadPool::send_flow(Job& job) noexcept {
  if (StreamBuffer* const stream = buffer_of(job)) stream->allow(scheduler_.flow_of(job));
}

void ThreadPool::update_all() noexcept {
  const auto update = [&](ThreadSlot& slot) ISOPOOL_LOCKS_UNCHECKED {
    slot.run.needs_attention = true;
    if (slot.unsettled.job != nullptr) send_flow(*slot.unsettled.job);
  };
  slots_.for_each(update);
  for (DedicatedLane& dedicated : dedicated_) dedicated.slots.for_each(update);
}

void ThreadPool::catch_up() noexcept {
  if (!scheduler_.is_bounded())
    slots_.for_each([&](ThreadSlot& slot) ISOPOOL_LOCKS_UNCHECKED { slots_.settle_finished(slot); });
}

std::size_t ThreadPool::count_running(Lane& lane) noexcept {
  return lane.workers != nullptr ? static_cast<const ThreadSlots*>(lane.workers)->running : 0;
}

void ThreadPool::join() {
  for (;;) {
    const Wait wait = slots_.changed.watch();
    if (const Scheduler::Lock lock(scheduler_);
        slots_.are_all_vacant() && dedicated_.empty() && !has_timer_ && scheduler_.is_drained())
      break;
    sleep_idly(wait);
  }
  {
    const os::LockGuard guard(threads_mutex_);
    slots_.for_each([](ThreadSlot& slot) { slot.thread.join(); });
    last_ended_.join();
    timer_thread_.join();
  }
  Initializer last;  // is destroyed here, whichever thread holds the pool's last reference
  const Scheduler::Look look(scheduler_);
  std::swap(last, options_.initializer);
}

}  // namespace detail

ThreadPoolExecutor::ThreadPoolExecutor() : ThreadPoolExecutor(PoolOptions{}) {}

ThreadPoolExecutor::ThreadPoolExecutor(int max_workers)
    : ThreadPoolExecutor(PoolOptions{.max_workers = max_workers}) {}

ThreadPoolExecutor::ThreadPoolExecutor(const PoolOptions& options)
    : BasicExecutor(detail::ThreadPool::create(options)) {}

}  // namespace isopool
