#include "isopool/detail/future/future_state.hpp"

#include "future/describe.hpp"
#include "future/event_count.hpp"
#include "future/job_extras.hpp"
#include "future/waiter.hpp"
#include "isopool/errors.hpp"
#include "os/fork.hpp"
#include "os/spinner.hpp"

namespace isopool::detail {
namespace {

[[noreturn]] void throw_taken() { throw InvalidStateError("the value of this future was already taken"); }

}  // namespace

void throw_invalid_future() {
  throw InvalidStateError("this future is not valid: it was default-constructed or moved from");
}

FutureCore::FutureCore() noexcept : state_(os::process_epoch() << epoch_shift) {}

void FutureCore::drop(std::uint32_t reference) noexcept {
  // The only holder needs no locked instruction, since nobody can make another reference.
  if (references_.load(std::memory_order_acquire) == reference ||
      references_.fetch_sub(reference, std::memory_order_acq_rel) == reference) {
    delete this;
  }
}

bool FutureCore::is_inherited() const noexcept {
  return ((state_.load(std::memory_order_relaxed) ^ (os::process_epoch() << epoch_shift)) >> epoch_shift) !=
         0;
}

void FutureCore::check_process() const {
  if (is_inherited()) {
    throw InvalidStateError(
        "this future was unfinished when this process was forked, and completes only in the parent; "
        "pass its result to the task as an argument");
  }
}

Status FutureCore::lock() noexcept {
  for (os::Spinner spinner;; static_cast<void>(spinner.spin() || ::sched_yield())) {
    const std::uint32_t before = state_.fetch_or(locked | was_locked, std::memory_order_acquire);
    if ((before & locked) == 0) return status_in(before);
  }
}

void FutureCore::unlock(Status status) noexcept {
  // The status is stable under the lock, but a thread may be marking itself asleep or the value taken.
  const Status old_status = status_in(state_.load(std::memory_order_relaxed));
  const std::uint32_t advance = (static_cast<std::uint32_t>(status) - static_cast<std::uint32_t>(old_status));
  const std::uint32_t before =
      state_.fetch_add((advance << status_shift) - locked, std::memory_order_acq_rel);
  if (advance != 0 && status > Status::running && (before & Wait::sleeper) != 0) {
    os::futex_wake(state_, os::FutexScope::process);
  }
}

void FutureCore::settle(Status ending, const std::exception_ptr& error, CallbackQueue& to_run) noexcept {
  if (ending == Status::failed) error_ = error;
  // Most futures are settled before anybody waits for them.
  std::uint32_t untouched = state_.load(std::memory_order_relaxed) & ~(was_locked | Wait::sleeper);
  const std::uint32_t settled = untouched | static_cast<std::uint32_t>(ending) << status_shift;
  if (state_.compare_exchange_strong(untouched, settled, std::memory_order_acq_rel)) return;
  lock();
  settle_and_unlock(ending, to_run);
}

void FutureCore::settle_and_unlock(Status ending, CallbackQueue& to_run) noexcept {
  for (const WaiterLink* link = waiters_; link != nullptr; link = link->next) {
    link->waiter->notify(*link, ending);
  }
  to_run.merge(callbacks_);
  unlock(ending);
}

bool FutureCore::try_start() noexcept {
  const Status before = lock();
  unlock(before == Status::pending ? Status::running : before);
  return before == Status::pending;
}

std::shared_ptr<Backend> FutureCore::pool() noexcept {
  const Job* const task = job();
  if (task == nullptr || is_settled()) return nullptr;
  // The pool cannot settle the task while this lock is held, and so cannot have gone.
  const Status status = lock();
  std::shared_ptr<Backend> backend = status > Status::running ? nullptr : task->backend->share();
  unlock(status);
  return backend;
}

PromiseTrace FutureCore::unset_promise() noexcept {
  const Job* const task = job();
  return task != nullptr && task->extras ? task->extras->unset_promise : PromiseTrace();
}

bool FutureCore::running() {
  if (done()) return false;
  const std::shared_ptr<Backend> backend = pool();
  return backend ? backend->is_running(*job()) : status() == Status::running;
}

bool FutureCore::interrupt(Interruption how) {
  if (done()) return status() == Status::cancelled;
  if (const std::shared_ptr<Backend> backend = pool()) return backend->interrupt(*job(), how);

  CallbackQueue to_run;
  const bool is_cancelled = try_cancel(to_run);
  to_run.run();
  return is_cancelled;
}

bool FutureCore::try_cancel(CallbackQueue& to_run) noexcept {
  if (const Status before = lock(); before != Status::pending) {
    unlock(before);
    return before == Status::cancelled;
  }
  settle_and_unlock(Status::cancelled, to_run);
  return true;
}

void FutureCore::await_settled(Timeout timeout) {
  if (done()) return;
  const Deadline deadline = deadline_after(timeout);
  const std::shared_ptr<Backend> backend = pool();
  for (;;) {
    const std::uint32_t seen = state_.load(std::memory_order_acquire);
    if (status_in(seen) > Status::running) return;
    if (!assist_then_sleep({state_, seen, deadline, job()}, backend.get())) {
      throw TimeoutError("the future was not done after " + describe(timeout.duration()));
    }
  }
}

void FutureCore::await_done(Timeout timeout) {
  await_settled(timeout);
  if (status() == Status::cancelled) throw CancelledError("the future was cancelled");
}

const TaskReport& FutureCore::await_report(Timeout timeout) {
  const Job* const task = job();
  if (task == nullptr || !keeps_reports(*task)) throw_no_report();
  await_settled(timeout);
  if (!task->extras->reports.front()) throw std::bad_alloc();
  return *task->extras->reports.front();
}

void FutureCore::await_value_slowly(Timeout timeout) {
  await_done(timeout);
  if (error_) std::rethrow_exception(error_);
  if ((state_.load(std::memory_order_relaxed) & taken) != 0) throw_taken();
}

std::exception_ptr FutureCore::await_exception(Timeout timeout) {
  await_done(timeout);
  return error_;
}

void FutureCore::mark_taken() {
  if ((state_.fetch_or(taken, std::memory_order_relaxed) & taken) != 0) throw_taken();
}

void FutureCore::add_callback(std::unique_ptr<Callback> callback) {
  CallbackQueue to_run;
  if (done()) {
    to_run.push(std::move(callback));
  } else {
    const Status status = lock();
    (status > Status::running ? to_run : callbacks_).push(std::move(callback));
    unlock(status);
  }
  to_run.run();
}

void FutureCore::add_urgent_callback(std::unique_ptr<Callback> callback, bool keeps_order) noexcept {
  CallbackQueue to_run;
  if (is_settled()) {
    to_run.push(std::move(callback));
  } else {
    const Status status = lock();
    CallbackQueue& queue = status > Status::running ? to_run : callbacks_;
    callback->is_urgent = !keeps_order || queue.has_only_urgent();
    // Newest first, which settling reverses.
    if (callback->is_urgent) {
      queue.push_front(std::move(callback));
    } else {
      queue.push(std::move(callback));
    }
    unlock(status);
  }
  to_run.run();
}

FutureCore::Attachment FutureCore::attach(WaiterLink& link) {
  const Status status = lock();
  // Newer links come first, so a duplicate is among the few that are no older than its waiter.
  bool is_duplicate = false;
  for (const WaiterLink* other = waiters_;
       !is_duplicate && other != nullptr && other->waiters_made >= link.waiter->serial; other = other->next) {
    is_duplicate = other->waiter == link.waiter;
  }
  if (!is_duplicate) {
    link.waiters_made = Waiter::made();
    link.pointer_to_this = &waiters_;
    link.next = std::exchange(waiters_, &link);
    if (link.next != nullptr) link.next->pointer_to_this = &link.next;
  }
  unlock(status);
  if (is_duplicate) return Attachment::duplicate;
  return status > Status::running ? Attachment::done : Attachment::waiting;
}

void FutureCore::detach(WaiterLink& link) noexcept {
  const Status status = lock();
  *link.pointer_to_this = link.next;
  if (link.next != nullptr) link.next->pointer_to_this = link.pointer_to_this;
  unlock(status);
}

}  // namespace isopool::detail
