#include "isopool/detail/future/future_state.hpp"

#include "future/completion_listener.hpp"
#include "future/describe.hpp"
#include "future/input_links.hpp"
#include "future/job_extras.hpp"
#include "future/watched_wait.hpp"
#include "isopool/errors.hpp"
#include "os/fork.hpp"
#include "os/spinner.hpp"

namespace isopool::detail {

void throw_taken() { throw InvalidStateError("the value of this future was already taken"); }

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

PromiseTrace FutureCore::unset_promise() noexcept {
  return origin() != nullptr ? origin()->unset_promise : PromiseTrace();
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
    if (link->waiter != nullptr) link->waiter->notify(*link, ending);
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

CoreRef FutureCore::source() noexcept {
  if (origin() == nullptr || origin()->source == nullptr) return nullptr;
  // Whoever keeps the source alive takes this lock to start or cancel the future, and only then lets go.
  const Status status = lock();
  CoreRef found = status == Status::pending ? origin()->source : nullptr;
  unlock(status);
  return found;
}

std::vector<CoreRef> FutureCore::inputs() {
  if (CoreRef only = source()) return {std::move(only)};
  return origin() != nullptr && origin()->inputs ? origin()->inputs->list() : std::vector<CoreRef>();
}

bool FutureCore::running() {
  if (done()) return false;
  const std::shared_ptr<Backend> backend = pool();
  return backend ? backend->is_running(*job()) : status() == Status::running;
}

bool FutureCore::interrupt(Interruption how) {
  if (done()) return status() == Status::cancelled;
  if (const std::shared_ptr<Backend> backend = pool()) return backend->interrupt(*job(), how);

  const CoreRef input = source();
  CallbackQueue to_run;
  const bool is_cancelled = try_cancel(to_run);
  // A step must not keep its function and its future for as long as its source takes.
  if (Callback* const step = is_cancelled && input ? origin()->step.exchange(nullptr) : nullptr)
    static_cast<void>(input->remove_callback(step));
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
  Goals goals(Goals::Need::all, [this](Goals& list) { list.add(*this); });
  for (WatchedWait watch("a future", goals);;) {
    const std::uint32_t seen = state_.load(std::memory_order_acquire);
    if (status_in(seen) > Status::running) return;
    if (!watch.sleep({state_, seen, deadline, job()}, backend.get())) {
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
  if (!task->extras->reports->items.front()) throw std::bad_alloc();
  return *task->extras->reports->items.front();
}

void FutureCore::await_value_slowly(Timeout timeout) {
  await_done(timeout);
  if (error_) std::rethrow_exception(error_);
  if (is_taken()) throw_taken();
}

void FutureCore::await_value_or_end_task() try { await_value({}); } catch (...) {
  if (is_settled() || is_inherited()) throw;
  interrupt(Interruption::kill);
  Goals goals(Goals::Need::all, [this](Goals& list) { list.add(*this); });
  for (WatchedWait watch(goals);;) {
    const std::uint32_t seen = state_.load(std::memory_order_acquire);
    if (status_in(seen) > Status::running) throw;
    watch.sleep({state_, seen, never, job()}, pool().get());
  }
}

std::exception_ptr FutureCore::await_exception(Timeout timeout) {
  await_done(timeout);
  return error_;
}

std::shared_ptr<void> FutureCore::mark_taken() {
  const std::uint32_t before = state_.fetch_or(taken, std::memory_order_relaxed);
  if ((before & taken) != 0) throw_taken();
  // A loan that is made later finds the value taken. A fork may have left the lock held.
  if ((before & was_locked) == 0 || is_inherited()) return nullptr;
  const Status status = lock();
  const std::shared_ptr<Loan> loan = find_loan();
  unlock(status);
  try {
    return loan ? loan->prepare_take() : nullptr;
  } catch (...) {
    state_.fetch_and(~taken, std::memory_order_relaxed);
    throw;
  }
}

std::shared_ptr<Loan> FutureCore::find_loan() const noexcept {
  for (WaiterLink* link = waiters_; link != nullptr; link = link->next) {
    // One that has expired is about to detach itself.
    if (link->waiter == nullptr) return static_cast<Loan*>(link)->weak_from_this().lock();
  }
  return nullptr;
}

std::shared_ptr<Loan> FutureCore::lend(const std::shared_ptr<Loan>& fresh) noexcept {
  const Status status = lock();
  const std::shared_ptr<Loan> found = find_loan();
  if (!found) link(*fresh);
  unlock(status);
  return found ? found : fresh;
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

void FutureCore::add_step(FutureCore& next, std::unique_ptr<Callback> callback) {
  Origin& origin = *next.origin();
  origin.unset_promise = unset_promise();
  origin.source = this;
  origin.step.store(callback.get(), std::memory_order_relaxed);
  callback->completes = &next;
  add_callback(std::move(callback));
}

void FutureCore::add_urgent_callback(std::unique_ptr<Callback> callback, bool keeps_order,
                                     CallbackQueue& to_run) noexcept {
  if (is_settled()) return to_run.push(std::move(callback));
  const Status status = lock();
  if (status > Status::running) {
    to_run.push(std::move(callback));
  } else if (keeps_order && !callbacks_.has_only_urgent()) {
    callbacks_.push(std::move(callback));
  } else {
    callback->is_urgent = true;
    callbacks_.push_front(std::move(callback));  // newest first, which settling reverses
  }
  unlock(status);
}

std::unique_ptr<Callback> FutureCore::remove_callback(Callback* callback) noexcept {
  if (is_settled()) return nullptr;
  const Status status = lock();
  std::unique_ptr<Callback> removed = status > Status::running ? nullptr : callbacks_.remove(*callback);
  unlock(status);
  return removed;
}

void FutureCore::link(WaiterLink& link) noexcept {
  link.waiters_made = CompletionListener::made();
  link.pointer_to_this = &waiters_;
  link.next = std::exchange(waiters_, &link);
  if (link.next != nullptr) link.next->pointer_to_this = &link.next;
}

FutureCore::Attachment FutureCore::attach(WaiterLink& link) {
  const Status status = lock();
  // Newer links come first, so a duplicate is among the few that are no older than its waiter.
  bool is_duplicate = false;
  for (const WaiterLink* other = waiters_;
       !is_duplicate && other != nullptr && other->waiters_made >= link.waiter->serial; other = other->next) {
    is_duplicate = other->waiter == link.waiter;
  }
  if (!is_duplicate) this->link(link);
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
