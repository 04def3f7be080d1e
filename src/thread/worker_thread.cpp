#include "thread/worker_thread.hpp"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <system_error>

#include "future/describe.hpp"
#include "future/out_of_memory.hpp"
#include "future/sleeper.hpp"
#include "isopool/errors.hpp"
#include "os/idle_history.hpp"
#include "os/usage.hpp"
#include "schedule/chunk_sizer.hpp"
#include "schedule/start_retries.hpp"
#include "stream/stream_buffer.hpp"
#include "thread/thread_host_call.hpp"

namespace isopool::detail {
namespace {

/// A quarter of this thread's stack is kept from subtasks, so that a long chain goes on in a spare thread.
bool has_stack_for_subtask() noexcept {
  static constinit thread_local std::size_t most_seen = 0;
  const std::size_t left = os::stack_left().value_or(0);
  most_seen = std::max(most_seen, left);
  return left > most_seen / 4;
}

}  // namespace

WorkerThread::WorkerThread(Scheduler& scheduler, ThreadSlots& slots, ThreadSlot& slot, std::uint64_t serial,
                           const Options& options)
    : TaskContext(slots.lane.is_dedicated() || slot.spare != 0 ? -1 : slot.index, serial),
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

void WorkerThread::call_host(HostCallable& function, std::unique_ptr<LocalInvocation> invocation,
                             bool is_post, std::size_t bytes) {
  if (slice_.job == nullptr || scheduler_.is_inherited()) throw_host_call_outside_task();
  const ItemIndex item = slot_.run.item.load(std::memory_order_relaxed);
  ThreadHostCall::Caller caller{slot_.wakeup};
  auto call = std::make_unique<ThreadHostCall>(is_post ? HostCall::Kind::paced_post : HostCall::Kind::call,
                                               Slice{slice_.job, item, slice_.end() - item}, bytes,
                                               invocation, caller);
  {
    const Scheduler::Lock lock(scheduler_);
    scheduler_.host_queues.add(function, *call);
    [[maybe_unused]] const HostCall* accepted = call.release();
  }
  // The call may refer to this stack, so nothing else can end the wait.
  for (Wait wait = slot_.wakeup.watch(); !caller.is_answered.load(std::memory_order_acquire);
       wait.seen = slot_.wakeup.watch().seen) {
    spin_on(wait);
    sleep_idly(wait);
  }
  if (caller.error) std::rethrow_exception(caller.error);
}

void WorkerThread::run() {
  const OwnThread own(scheduler_);
  if (!slots_.lane.is_dedicated()) SubtaskRunner::current = this;
  work(initialize());
  SubtaskRunner::current = nullptr;
}

bool WorkerThread::has_backlog() const noexcept {
  return is_serving_ && slots_.has_news.load(std::memory_order_relaxed) && !scheduler_.is_inherited();
}

// A stream would wait in `emit` for the task beneath it. What other threads are about to take is left to
// them.
bool WorkerThread::can_take(const Job& job) noexcept {
  return job.scheduling.stage == Job::Stage::enqueued && &scheduler_.lane_of(job) == &slots_.lane &&
         stream_of(job) == nullptr && slots_.lane.backlog.has_some_of(job) &&
         slots_.searching < slots_.lane.startable();
}

bool WorkerThread::can_run(const Job& job) noexcept {
  if (job.backend != &scheduler_ || !has_stack_for_subtask()) return false;
  const Scheduler::Look look(scheduler_);
  return can_take(job);
}

bool WorkerThread::try_run(Job& job, bool needs_callbacks) {
  if (job.backend != &scheduler_ || !has_stack_for_subtask()) return false;
  const Options no_limits;
  WorkerThread subtask(scheduler_, slots_, slot_, worker_serial, no_limits);
  subtask.is_subtask_ = true;
  CallbackQueue callbacks;
  if (!needs_callbacks) subtask.callbacks_for_waiter_ = &callbacks;
  Slice waiting;  // the slice of the task that waits
  const ItemIndex waiting_end = slot_.run.end;
  {
    const Scheduler::Lock lock(scheduler_);
    if (!can_take(job)) return false;
    slots_.settle_finished(slot_);
    waiting = slot_.unsettled;
    subtask.begin_slice(slots_.lane.backlog.pop_from(job, scheduler_.max_workers()));
  }
  static_cast<void>(subtask.run_slice());
  try {
    if (!callbacks.empty()) scheduler_.user_threads.start();
  } catch (const std::system_error&) {  // NOLINT(*-empty-catch): they run on this thread after all
  }

  const Scheduler::Lock lock(scheduler_);
  scheduler_.user_threads.take_callbacks(callbacks);
  scheduler_.deferred.callbacks.splice(callbacks);
  slot_.unsettled = waiting;
  slot_.run.item.store(waiting.first, std::memory_order_relaxed);
  slot_.run.end = waiting_end;
  // It may have been interrupted meanwhile.
  slot_.run.needs_attention = true;
  if (StreamBuffer* const stream = waiting.job != nullptr ? buffer_of(*waiting.job) : nullptr)
    stream->allow(scheduler_.flow_of(*waiting.job));
  return true;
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
      {
        const Sleeper sleeper(&wakeup);  // with an idle_timeout too, which helps nobody who waits
        sleep_on(wakeup);
      }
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
    is_serving_ = true;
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
  if (!has_passed(std::exchange(deadline_, never))) return nullptr;
  return failure([&] {
    return "it ran for longer than its start_timeout of " + describe(options_.start_timeout.duration());
  });
}

/// False if the pool has no use for another attempt.
bool WorkerThread::await_retry(const std::exception_ptr& error) noexcept {
  if (spare_ != 0) {
    scheduler_.relief.note_spare_failure(error);
    return false;
  }
  ++failed_starts_;
  ++failed_starts_alone_;
  const Clock::time_point failed_at = Clock::now();
  for (;;) {
    if (slots_.serving != 0) failed_starts_alone_ = 0;
    const bool is_exhausted = failed_starts_alone_ == most_failed_starts;
    // Until then, the threads that are still starting decide.
    if (is_exhausted && slots_.exhausted + 1 == slots_.starting) {
      scheduler_.break_down(error);
    }
    if (is_surplus() || (slots_.lane.is_closing() && slots_.lane.startable() == 0)) return false;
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
    scheduler_.handle_deadlines(Clock::now());
    return Next::search;  // with no promise to, since callbacks may come first
  }
  if (spare_ != 0 && (tasks_left_ != options_.max_tasks || slots_.lane.startable() == 0))
    scheduler_.relief.retire_unneeded_spare();
  if (is_surplus()) tasks_left_ = 0;

  if (tasks_left_ != 0 && slots_.lane.startable() != 0) {
    const Slice slice = slots_.lane.backlog.peek(scheduler_.max_workers());
    slots_.lane.backlog.pop(slice);
    begin_slice(slice);
    return Next::run_slice;
  }
  if (tasks_left_ == 0 || slots_.lane.is_closing() || has_passed(idle_end_)) {
    --slots_.serving;
    is_serving_ = false;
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

inline void WorkerThread::begin_slice(const Slice& slice) noexcept {
  slot_.unsettled = slice_ = slice;
  slot_.run.item.store(slice.first, std::memory_order_relaxed);
  if (slice.count > 1) slots_.watch_chunk(slot_);
  slots_.update_news();
  if (StreamBuffer* const stream = buffer_of(*slice.job)) stream->allow(scheduler_.flow_of(*slice.job));
  ++slots_.running;
  scheduler_.note_start();
}

WorkerThread::Next WorkerThread::run_slice() {
  Job& job = *slice_.job;
  const Clock::time_point start = adapts(job) ? Clock::now() : Clock::time_point();
  for (;;) {
    Attempt attempt = run_items();
    if (actor_factory) return run_actor(attempt);
    end_attempt(attempt);
    const ItemIndex next = slot_.run.item.load(std::memory_order_relaxed) + 1;
    const bool needs_lock = attempt.error || scheduler_.is_bounded() || terms_of(job).is_reported ||
                            slot_.run.needs_attention.load(std::memory_order_relaxed);
    const bool has_overrun = needs_lock && adapts(job) && Clock::now() - start > ChunkSizer::overrun;
    if (next == slice_.end() || has_overrun || !may_go_on(attempt)) {
      if (adapts(job)) chunk_sizer_of(job)->observe(next - slice_.first, Clock::now() - start);
      return end_slice(attempt);
    }
    if (!needs_lock) {
      slot_.run.item.store(next, std::memory_order_release);
      continue;
    }
    const Scheduler::Lock lock(scheduler_);
    settle_item(attempt, /*is_last=*/false);
    slot_.run.item.store(next, std::memory_order_relaxed);
    slots_.watch_chunk(slot_);
    if (!may_go_on(attempt)) slot_.run.needs_attention = true;  // that has just cleared an interruption's
  }
}

bool WorkerThread::may_go_on(const Attempt& latest) const noexcept {
  const Interruption interruption = scheduler_.interruption_of(*slice_.job);
  if (is_group(*slice_.job)) return latest.has_run && !latest.error && interruption < Interruption::stop;
  return latest.has_run && tasks_left_ != 0 && !is_surplus() && interruption == Interruption::none;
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
  // Finishing and becoming idle are one step, so that a submit which follows the result reuses this thread.
  const Scheduler::Lock lock(scheduler_);
  --slots_.running;
  const bool was_stream = stream_of(*slice_.job) != nullptr;
  settle_item(last, /*is_last=*/true);
  scheduler_.give_back(std::exchange(slot_.unsettled, {}));
  slot_.checks_left = 0;
  slice_ = {};
  DeferredWork& deferred = scheduler_.deferred;
  deferred.release_plain_jobs();
  if (callbacks_for_waiter_ != nullptr) callbacks_for_waiter_->splice(deferred.callbacks);
  // A callback might wait for a later call of this lane. Those of a stream follow its earlier ones.
  if (slots_.lane.is_dedicated() || was_stream) scheduler_.user_threads.take_over(deferred);
  // Callbacks and destructors may take any time. This thread must hold no task, and no promise to search,
  // while it runs them.
  return deferred.empty() && !is_subtask_ ? choose(false) : Next::search;
}

WorkerThread::Attempt WorkerThread::run_items() {
  auto& job = static_cast<LocalJob&>(*slice_.job);
  const TaskTerms& terms = terms_of(job);
  LocalRun& run = slot_.run;
  const ItemIndex first = run.item.load(std::memory_order_relaxed);
  const bool is_watched = terms.has_time_limit() || terms.is_reported;
  Attempt attempt;
  if (is_watched) {
    attempt.started = Clock::now();
    attempt.has_run = attempt.started < terms.deadline;
    if (!attempt.has_run) return attempt;
    if (terms.is_reported) attempt.cpu_time = os::thread_cpu_time();
    deadline_ = terms.time_limit(attempt.started);
    if (StreamBuffer* const stream = buffer_of(job)) stream->set_time_limit(deadline_);
  }
  std::size_t most = terms.is_group ? slice_.count : tasks_left_;
  if (is_watched || scheduler_.is_bounded()) most = 1;
  run.end = first + static_cast<ItemIndex>(std::min<std::size_t>(slice_.end() - first, most));
  try {
    job.run(run);
  } catch (...) {
    attempt.error = current_error();
  }
  // A group is one task to `max_tasks_per_worker`.
  tasks_left_ -=
      terms.is_group ? ItemIndex{first == 0} : run.item.load(std::memory_order_relaxed) + 1 - first;
  return attempt;
}

void WorkerThread::end_attempt(Attempt& attempt) noexcept {
  const Job& job = *slice_.job;
  if (!attempt.has_run) return;
  if (terms_of(job).is_reported) {
    attempt.cpu_time = os::thread_cpu_time() - attempt.cpu_time;
    attempt.finished = Clock::now();
  }
  if (has_passed(deadline_)) {
    attempt.timed_out = true;
    attempt.error = make_error([&] {
      return TaskTimeout("the task " + describe_overrun(job, attempt.started) +
                         describe_item(job, slot_.run.item));
    });
  }
  deadline_ = never;
}

void WorkerThread::settle_item(const Attempt& attempt, bool is_last) noexcept {
  Job& job = *slice_.job;
  slots_.settle_finished(slot_);
  const Slice item{&job, slot_.unsettled.first, 1};
  slot_.unsettled = slot_.unsettled.after(1);
  if (!attempt.has_run) {
    slot_.unsettled = Slice{&job, item.first, slot_.unsettled.count + 1}.as_taken();
    return;
  }
  if (TaskReport* const report = open_report(job, item.first)) {
    report->started = attempt.started;
    report->finished = attempt.finished;
    report->attempts = 1;
    report->worker_index = slots_.lane.is_dedicated() ? -1 : slot_.index;
    report->pid = ::getpid();
    report->cpu_time = attempt.cpu_time;
  }
  Status ending = attempt.error ? Status::failed : Status::succeeded;
  if (is_group(job)) {
    // Without a failure, what is left of it is given back, and that settles it.
    if (!is_last || (!attempt.error && slot_.unsettled.count != 0)) return;
    slot_.unsettled = {};
  }
  if (scheduler_.interruption_of(job) == Interruption::kill) {
    ending = Status::cancelled;
  } else if (attempt.timed_out) {
    ++scheduler_.worker_counts.timeouts;
  }
  scheduler_.settle(item, ending, attempt.error);
}

}  // namespace isopool::detail
