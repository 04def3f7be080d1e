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
#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/future/store_result.hpp"
#include "isopool/detail/types/off_stack.hpp"
#include "isopool/errors.hpp"
#include "isopool/timeout.hpp"

namespace isopool {

template <class T>
class Future;

namespace detail {

[[noreturn]] void throw_invalid_future();

struct FutureAccess {
  /// Takes over the reader's reference that a new state starts with.
  template <class T>
  static Future<T> adopt(FutureState<T>* state) noexcept {
    return Future<T>(state, false);
  }
  template <class T>
  static Future<T> share(FutureState<T>* state) noexcept {
    return Future<T>(state, true);
  }
  template <class T>
  static FutureState<T>& state(const Future<T>& future) {
    return future.state();
  }
};

/// How a continuation gets the value: it is read in place if it can be, and taken otherwise.
template <class F, class T>
using ContinuationArgument = std::conditional_t<Copyable<T> && std::is_invocable_v<F, const T&>, const T&, T>;

template <class F, class T>
struct ContinuationResult : std::invoke_result<F, ContinuationArgument<F, T>> {};
template <class F>
struct ContinuationResult<F, void> : std::invoke_result<F> {};

/// Reads the value as `std::move(future).result()` does.
template <class T>
OffStack<T> result_off_stack(Future<T>&& future) {
  return OffStack<T>([&] { return std::move(future).result(); });
}

/// Calls `function` with the value of a future that has succeeded, or with nothing if that is void.
template <class Result, class T, class F>
void store_continued(auto& slot, Future<T>& future, F&& function) {
  if constexpr (std::is_void_v<T>) {
    detail::store_result<Result>(slot, std::forward<F>(function));
  } else if constexpr (std::is_reference_v<ContinuationArgument<F, T>>) {
    detail::store_result<Result>(slot, std::forward<F>(function), future.result());
  } else {
    detail::store_result<Result>(slot, std::forward<F>(function),
                                 *detail::result_off_stack(std::move(future)));
  }
}

template <class F, class T>
concept Continuation = (std::is_void_v<T> && std::invocable<F>) || std::invocable<F, T>;

}  // namespace detail

/// A cheap, copyable handle on the outcome of a task. It outlives its pool, and any thread may use it.
/// Once it is done its task no longer runs, and all that the task did is visible.
template <class T>
class Future {
  using Reference = std::conditional_t<std::is_void_v<T>, void, const detail::Stored<T>&>;

 public:
  using value_type = T;

  /// Not `valid()`: using it throws InvalidStateError.
  Future() noexcept = default;

  [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }
  [[nodiscard]] bool done() const { return state().done(); }
  /// True only once a worker has taken the task.
  [[nodiscard]] bool running() const { return state().running(); }
  [[nodiscard]] bool cancelled() const { return done() && state().status() == detail::Status::cancelled; }

  /// Waits for the value. Throws the task's exception, CancelledError, or TimeoutError (the task goes on).
  Reference result(Timeout timeout = {}) const& {
    state().await_value(timeout);
    if constexpr (!std::is_void_v<T>) return *state_->value;
  }

  /// A copy, or the value itself if it is move-only or nobody else can read it.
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

  /// As `result()`, but moves the value out. Later reads throw InvalidStateError. Tasks that were submitted
  /// `after` this future still get the value.
  T take(Timeout timeout = {}) const {
    state().await_value(timeout);
    const std::shared_ptr<void> copy = state_->mark_taken();
    if constexpr (!std::is_void_v<T>) return std::move(copy ? *static_cast<T*>(copy.get()) : *state_->value);
  }

  /// Waits, and gives the task's exception or null. Throws CancelledError or TimeoutError.
  std::exception_ptr exception(Timeout timeout = {}) const { return state().await_exception(timeout); }

  /// Waits, and says what the task did, whatever its outcome. Throws TimeoutError, or InvalidStateError
  /// unless `TaskOptions::report` or `capture_output` was set.
  [[nodiscard]] const TaskReport& report(Timeout timeout = {}) const& {
    return state().await_report(timeout);
  }
  [[nodiscard]] TaskReport report(Timeout timeout = {}) const&& { return state().await_report(timeout); }

  /// True if the task has not started, and then it never will.
  bool cancel() const { return state().interrupt(detail::Interruption::cancel); }

  /// `cancel()`, or else makes `this_task::stop_requested()` true. The task's own outcome stands.
  bool request_stop() const { return state().interrupt(detail::Interruption::stop); }

  /// `cancel()`, or else ends the running task: its process is killed, or its thread asked to stop.
  /// True if the future ends cancelled, which it does unless it had finished.
  bool kill() const { return state().interrupt(detail::Interruption::kill); }

  /// Calls `callback(future)` once, in order of adding and outside every lock; at once if this is done.
  /// What it throws is reported on standard error.
  template <class F>
    requires std::invocable<std::decay_t<F>&, Future&>
  void add_done_callback(F&& callback) const {
    state().add_callback(
        detail::make_callback([self = *this, body = std::forward<F>(callback)](
                                  detail::CallbackQueue&) mutable { std::invoke(body, self); }));
  }

  /// A future of `function(value)`, which runs as a callback. Errors and cancellation pass forward.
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

  template <class F>
  void then(F&& /*function*/) const {
    static_assert(
        detail::Continuation<std::decay_t<F>, T>,
        "isopool: then() calls its function with the future's value, or with nothing for Future<void>; "
        "to be given the future itself, use add_done_callback()");
  }

  /// As `pool.submit(task, after(*this))`, but a shutdown does not wait for a Promise that this depends on.
  /// The step then fails with ShutdownError, as it does if the pool is already shut down.
  template <class Pool, class F>
  auto then(Pool& pool, F&& task) const {
    return pool.continue_after(*this, std::forward<F>(task));
  }

  /// Resumes the coroutine where a callback would run.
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

  /// Futures are equal if they are copies of one another.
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

namespace detail {

template <class T>
inline constexpr bool is_future = false;
template <class T>
inline constexpr bool is_future<Future<T>> = true;

}  // namespace detail
}  // namespace isopool

template <class T>
struct std::hash<isopool::Future<T>> {
  std::size_t operator()(const isopool::Future<T>& future) const noexcept {
    return std::hash<const void*>()(future.state_.get());
  }
};
