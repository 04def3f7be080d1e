#include "thread/worker_thread.hpp"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include "future/describe.hpp"
#include "future/out_of_memory.hpp"
#include "isopool/detail/thread/local_call.hpp"
#include "isopool/errors.hpp"
#include "os/idle_history.hpp"
#include "os/usage.hpp"
#include "schedule/chunk_sizer.hpp"
#include "schedule/start_retries.hpp"
#include "stream/stream_buffer.hpp"

namespace isopool::detail {

WorkerThread::WorkerThread(Scheduler& scheduler, ThreadSlots& slots, ThreadSlot& slot, std::uint64_t serial,
                           const Options& options)
    : TaskContext(slots.are_for_actor() ? -1 : slot.index, serial),
      scheduler_(scheduler),
      slots_(slots),
      slot_(slot),
      options_(options),
      tasks_left_(options.max_tasks) {}

bool WorkerThread::stop_requested() const noexcept {
  return has_passed(deadline_) ||
         (slice_.job != nullptr ? scheduler_.interruption_of(*slice_.job) >= Interruption::stop
                                : scheduler_.is_killing_all());
}

void WorkerThread::run() {
  const Scheduler::OwnThread own(scheduler_);
  work(initialize());
}

void WorkerThread::work(Next next) {
  os::IdleHistory history;
  os::Spinner spinner = history.spinner();
  while (next != Next::leave) {
    if (next == Next::run_slice) {
      next = run_slice();
      idle_end_ = never;
      history.note_work();
      spinner = history.spinner();
      continue;
    }
    bool may_sleep = false;
    while (is_searching_ && !may_sleep && !slots_.has_news.load(std::memory_order_relaxed)) {
      may_sleep = !spinner.spin();
    }
    Wait wakeup = slot_.wakeup.watch();
    {
      const Scheduler::Lock lock(scheduler_);
      os::Spinner::note_arrivals(scheduler_.jobs_submitted() - jobs_seen_);
      next = choose(may_sleep);
    }
    if (next == Next::sleep) {
      wakeup.deadline = idle_end_ = std::min(idle_end_, deadline_after(options_.idle_timeout));
      history.begin_sleep();
      sleep_on(wakeup);
      history.end_sleep();
      spinner = history.spinner();
    }
  }
}

WorkerThread::Next WorkerThread::initialize() {
  for (;;) {
    const std::exception_ptr error = try_initializer();
    const Scheduler::Lock lock(scheduler_);
    if (error && await_retry(error)) continue;
    --slots_.starting;
    ++slots_.serving;
    slots_.changed.notify();
    if (error) tasks_left_ = 0;
    return choose(false);
  }
}

std::exception_ptr WorkerThread::try_initializer() noexcept {
  const auto failure = [](auto cause) {
    return make_error([&] { return BrokenExecutor("the pool's initializer failed: " + cause()); });
  };
  if (!options_.initializer) return nullptr;
  deadline_ = deadline_after(options_.start_timeout);
  try {
    options_.initializer();
  } catch (...) {
    return failure([] { return describe(std::current_exception()); });
  }
  if (!has_passed(deadline_)) return nullptr;
  return failure([&] {
    return "it ran for longer than its start_timeout of " + describe(options_.start_timeout.duration());
  });
}

/// False if the pool has no use for another attempt.
bool WorkerThread::await_retry(const std::exception_ptr& error) noexcept {
  ++failed_starts_;
  ++failed_starts_alone_;
  const Clock::time_point failed_at = Clock::now();
  for (;;) {
    if (slots_.serving != 0) failed_starts_alone_ = 0;
    const bool is_exhausted = failed_starts_alone_ == most_failed_starts;
    // Until then, the threads that are still starting decide.
    if (is_exhausted && slots_.exhausted + 1 == slots_.starting) {
      scheduler_.break_down(error);
      slots_.wake_for_backlog();
    }
    if (is_surplus() || (scheduler_.is_closing() && scheduler_.waiting() == 0)) return false;
    const auto delay = retry_delay(slots_.serving != 0 ? failed_starts_ : failed_starts_alone_);
    const Wait wait = slots_.changed.watch(is_exhausted ? never : failed_at + delay);
    if (has_passed(wait.deadline)) return true;

    slots_.exhausted += is_exhausted ? 1 : 0;
    {
      const Scheduler::Unlock unlock(scheduler_);
      sleep_on(wait);
    }
    slots_.exhausted -= is_exhausted ? 1 : 0;
  }
}

WorkerThread::Next WorkerThread::choose(bool may_sleep) noexcept {
  jobs_seen_ = scheduler_.jobs_submitted();
  slots_.note_awake(slot_);
  if (std::exchange(is_searching_, false)) --slots_.searching;
  if (scheduler_.has_request()) {
    scheduler_.handle_due(Clock::now());
    return Next::search;  // with no promise to, since callbacks may come first
  }
  if (is_surplus()) tasks_left_ = 0;

  if (tasks_left_ != 0 && slots_.waiting() != 0) {
    slice_ = slots_.peek();
    scheduler_.take(slice_);
    slots_.update_news();
    if (StreamBuffer* const stream = buffer_of(*slice_.job)) stream->allow(scheduler_.flow_of(*slice_.job));
    slot_.job = slice_.job;
    ++slots_.running;
    scheduler_.note_start();
    return Next::run_slice;
  }
  if (tasks_left_ == 0 || slots_.is_closing() || has_passed(idle_end_)) {
    --slots_.serving;
    slots_.vacate(slot_);
    slots_.wake_for_backlog();
    return Next::leave;
  }
  is_searching_ = true;
  if (may_sleep) {
    slots_.add_sleeper(slot_);
    return Next::sleep;
  }
  ++slots_.searching;
  return Next::search;
}

WorkerThread::Next WorkerThread::run_slice() {
  Job& job = *slice_.job;
  const ItemIndex first = slice_.first;
  std::optional<SliceClock> clock;
  if (adapts(job)) clock.emplace();

  for (;;) {
    Attempt attempt = run_item();
    if (actor_factory) return run_actor(attempt);
    end_attempt(attempt);
    const bool goes_on = slice_.count > 1 && attempt.has_run && tasks_left_ != 0 && !is_surplus() &&
                         scheduler_.interruption_of(job) == Interruption::none &&
                         !(clock && clock->has_overrun());
    if (!goes_on) {
      if (clock) chunk_sizer_of(job)->observe(slice_.first + 1 - first, clock->elapsed());
      return end_slice(attempt);
    }
    if (attempt.error || scheduler_.is_bounded() || is_reported(job)) {
      const Scheduler::Lock lock(scheduler_);
      settle_item(attempt);
    } else {
      slot_.published.store(slot_.published.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
      CallbackQueue due;
      job.publish(slice_.first, 1, Status::succeeded, nullptr, due);
      due.run();
    }
    slice_ = slice_.after(1);
  }
}

/// The constructor counts as part of the item that has just run.
WorkerThread::Next WorkerThread::run_actor(Attempt& construction) {
  try {
    run_as_actor([&]() noexcept {
      end_attempt(construction);
      work(end_slice(construction));
    });
    return Next::leave;
  } catch (...) {
    construction.error = current_error();
  }
  end_attempt(construction);
  return end_slice(construction);
}

WorkerThread::Next WorkerThread::end_slice(const Attempt& last) {
  const Job& job = *slice_.job;
  // Finishing and becoming idle are one step, so that a submit which follows the result reuses this thread.
  const Scheduler::Lock lock(scheduler_);
  --slots_.running;
  settle_item(last);
  slot_.job = nullptr;
  if (slots_.are_for_actor()) scheduler_.post_deferred_apart();  // one might wait for a later call
  if (const Slice rest = std::exchange(slice_, {}).after(1); rest.count != 0) {
    scheduler_.give_back(rest);
    slots_.wake_for_backlog();
  }
  // Callbacks and destructors may take any time. This thread must hold no task, and no promise to search,
  // while it runs them.
  return scheduler_.deferred().callbacks.empty() && !job.may_destroy_results() ? choose(false) : Next::search;
}

WorkerThread::Attempt WorkerThread::run_item() {
  auto& job = static_cast<LocalJob&>(*slice_.job);
  Attempt attempt;
  if (!job.timeout.is_never() || deadline_of(job) != never || is_reported(job)) {
    attempt.started = Clock::now();
    attempt.has_run = attempt.started < deadline_of(job);
    if (!attempt.has_run) return attempt;
    if (is_reported(job)) attempt.cpu_time = os::thread_cpu_time();
  }
  deadline_ = time_limit(job, attempt.started);
  if (StreamBuffer* const stream = buffer_of(job)) stream->set_time_limit(deadline_);
  --tasks_left_;
  try {
    job.run(slice_.first);
  } catch (...) {
    attempt.error = current_error();
  }
  return attempt;
}

void WorkerThread::end_attempt(Attempt& attempt) noexcept {
  const Job& job = *slice_.job;
  if (!attempt.has_run) return;
  if (is_reported(job)) {
    attempt.cpu_time = os::thread_cpu_time() - attempt.cpu_time;
    attempt.finished = Clock::now();
  }
  if (has_passed(deadline_)) {
    attempt.timed_out = true;
    attempt.error =
        make_error([&] { return TaskTimeout("the task " + describe_overrun(job, attempt.started)); });
  }
  deadline_ = never;
}

void WorkerThread::settle_item(const Attempt& attempt) noexcept {
  Job& job = *slice_.job;
  slots_.count_published(slot_);
  if (!attempt.has_run) return scheduler_.give_back(Slice{&job, slice_.first, 1}.as_taken());
  if (TaskReport* const report = open_report(job, slice_.first)) {
    report->started = attempt.started;
    report->finished = attempt.finished;
    report->attempts = 1;
    report->worker_index = worker_index;
    report->pid = ::getpid();
    report->cpu_time = attempt.cpu_time;
  }
  Status ending = attempt.error ? Status::failed : Status::succeeded;
  if (scheduler_.interruption_of(job) == Interruption::kill) {
    ending = Status::cancelled;
  } else if (attempt.timed_out) {
    ++scheduler_.worker_counts().timeouts;
  }
  scheduler_.settle({&job, slice_.first, 1}, ending, attempt.error);
}

}  // namespace isopool::detail
