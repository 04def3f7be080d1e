#pragma once

#include <compare>
#include <concepts>
#include <coroutine>
#include <cstddef>
#include <exception>
#include <functional>
#include <type_traits>
#include <utility>

#include "isopool/detail/future/copyable.hpp"
#include "isopool/detail/future/current_error.hpp"
#include "isopool/detail/future/future_access.hpp"
#include "isopool/detail/future/future_state.hpp"
#include "isopool/errors.hpp"
#include "isopool/timeout.hpp"

namespace isopool {

/// A Future is a cheap, copyable handle on the outcome of a task. Any thread may use it, even after its pool
/// is gone. Once it is done, its task is no longer running and everything that the task did is visible.
template <class T>
class Future {
  using Reference = std::conditional_t<std::is_void_v<T>, void, const detail::Stored<T>&>;

 public:
  /// This is the type of the task's value, which may be `void` or move-only.
  using value_type = T;

  /// Makes a future that is not `valid()`. Its other members throw InvalidStateError.
  Future() noexcept = default;

  /// Returns false if this future was default-constructed or moved from.
  [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }
  /// Returns true once the task has succeeded, failed or been cancelled.
  [[nodiscard]] bool done() const { return state().done(); }
  /// Returns true if a worker has taken the task and the future is not yet done.
  [[nodiscard]] bool running() const { return state().running(); }
  /// Returns true if the future has ended as cancelled.
  [[nodiscard]] bool cancelled() const { return done() && state().status() == detail::Status::cancelled; }

  /// Waits, and then returns the value or throws the task's exception. Throws CancelledError if the future
  /// was cancelled, and TimeoutError if the wait expires, which does not affect the task.
  Reference result(Timeout timeout = {}) const& {
    state().await_value(timeout);
    if constexpr (!std::is_void_v<T>) return *state_->value;
  }

  /// On an rvalue, `result()` returns by value. It moves the value out if that is move-only or no other
  /// future can read it, and copies it otherwise.
  T result(Timeout timeout = {}) && {
    state().await_value(timeout);
    if constexpr (!std::is_void_v<T>) {
      if constexpr (detail::Copyable<T>) {
        if (std::is_trivially_copyable_v<T> || !state_->has_one_reader()) return *state_->value;
      }
      return take();
    }
  }

  T result(Timeout timeout = {}) const&& { return Future(*this).result(timeout); }

  /// Waits like `result()`, and moves the value out, so that later reads throw InvalidStateError. Tasks that
  /// were submitted `after` this future still get the value.
  T take(Timeout timeout = {}) const {
    state().await_value(timeout);
    const std::shared_ptr<void> copy = state_->mark_taken();
    if constexpr (!std::is_void_v<T>) return std::move(copy ? *static_cast<T*>(copy.get()) : *state_->value);
  }

  /// Waits, and then returns the task's exception, or null if the task succeeded. Throws CancelledError and
  /// TimeoutError as `result()` does.
  std::exception_ptr exception(Timeout timeout = {}) const { return state().await_exception(timeout); }

  /// Waits, and then returns the task's report, whatever the outcome. Throws TimeoutError if the wait
  /// expires, and InvalidStateError unless the task's options set `report` or `capture_output`.
  [[nodiscard]] const TaskReport& report(Timeout timeout = {}) const& {
    return state().await_report(timeout);
  }
  [[nodiscard]] TaskReport report(Timeout timeout = {}) const&& { return state().await_report(timeout); }

  /// Cancels the task unless it has started. Returns true if the task will never start or was already
  /// cancelled.
  bool cancel() const { return state().interrupt(detail::Interruption::cancel); }

  /// Calls `cancel()` and returns its answer. A task that is already running sees
  /// `this_task::stop_requested()` become true, and the future gets whatever that task returns or throws.
  bool request_stop() const { return state().interrupt(detail::Interruption::stop); }

  /// Cancels the task, or ends it if it is running: a process pool kills the worker, and a thread pool
  /// requests a stop. Returns true if the future will end as cancelled. It does not wait for the future to be
  /// done.
  bool kill() const { return state().interrupt(detail::Interruption::kill); }

  /// Calls `callback(future)` once, when the future is done, or at once if it is done already. Callbacks run
  /// in the order in which they were added, with no lock held. What they throw is printed to standard error.
  template <class F>
    requires std::invocable<std::decay_t<F>&, Future&>
  void add_done_callback(F&& callback) const {
    state().add_callback(
        detail::make_callback([self = *this, body = std::forward<F>(callback)](
                                  detail::CallbackQueue&) mutable { std::invoke(body, self); }));
  }

  /// Returns a future of `function(value)`, which runs as a callback. If this future fails or is cancelled,
  /// the returned one ends in the same way and the function does not run.
  template <class F>
    requires detail::Continuation<std::decay_t<F>, T>
  auto then(F&& function) const {
    using Result = std::remove_cvref_t<typename detail::ContinuationResult<std::decay_t<F>, T>::type>;
    detail::FutureState<T>& source = state();
    detail::Producer<Result> producer(new detail::DerivedState<Result>);
    auto future = detail::FutureAccess::adopt(producer.get());
    source.add_step(
        detail::FutureAccess::state(future),
        detail::make_callback([self = *this, next = std::move(producer),
                               body = std::forward<F>(function)](detail::CallbackQueue& to_run) mutable {
          detail::Status ending = self.state_->status();
          if (ending == detail::Status::cancelled) next->try_cancel(to_run);
          if (!next->try_start()) return;
          std::exception_ptr error = self.state_->error();
          if (ending == detail::Status::succeeded) {
            try {
              detail::store_continued<Result>(next->value, self, std::move(body));
            } catch (...) {
              ending = detail::Status::failed;
              error = detail::current_error();
            }
          }
          next->settle(ending, error, to_run);
        }));
    return future;
  }

  /// This overload only turns a wrong function into a readable compile error.
  template <class F>
  void then(F&& /*function*/) const {
    static_assert(
        detail::Continuation<std::decay_t<F>, T>,
        "isopool: then() calls its function with the future's value, or with nothing for Future<void>; "
        "to be given the future itself, use add_done_callback()");
  }

  /// Runs the next step as a task, like `pool.submit(task, after(*this))`. The step fails with ShutdownError
  /// if the pool is already shut down, or shuts down while the step waits for a Promise.
  template <class Pool, class F>
  auto then(Pool& pool, F&& task) const {
    return pool.continue_after(*this, std::forward<F>(task));
  }

  /// Suspends a coroutine until the future is done, and then gives the value or throws. The coroutine resumes
  /// as a callback.
  auto operator co_await() const {
    struct Awaiter {
      [[nodiscard]] bool await_ready() const { return future.done(); }
      void await_suspend(std::coroutine_handle<> coroutine) const {
        // The coroutine may run to its end, and destroy this awaiter, before add_callback returns.
        const Future keep_alive = future;
        keep_alive.state().add_callback(
            detail::make_callback([coroutine](detail::CallbackQueue&) { coroutine.resume(); }));
      }
      T await_resume() { return std::move(future).result(); }

      Future future;
    };
    return Awaiter{*this};
  }

  /// Futures are equal if they are copies of one another. They are also ordered, so they can be keys.
  friend bool operator==(const Future& left, const Future& right) noexcept {
    return left.state_ == right.state_;
  }
  friend std::strong_ordering operator<=>(const Future& left, const Future& right) noexcept {
    return std::compare_three_way()(left.state_.get(), right.state_.get());
  }

 private:
  friend struct detail::FutureAccess;
  friend struct std::hash<Future>;

  Future(detail::FutureState<T>* shared, bool add_reference) noexcept : state_(shared, add_reference) {}

  detail::FutureState<T>& state() const {
    if (!state_) detail::throw_invalid_future();
    return *state_;
  }

  boost::intrusive_ptr<detail::FutureState<T>> state_;
};

}  // namespace isopool

/// Copies of a future have the same hash.
template <class T>
struct std::hash<isopool::Future<T>> {
  std::size_t operator()(const isopool::Future<T>& future) const noexcept {
    return std::hash<const void*>()(future.state_.get());
  }
};
