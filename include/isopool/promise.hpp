#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/detail/future/promise_rules.hpp"
#include "isopool/future.hpp"

namespace isopool {

/// A Promise makes a future that you complete yourself. The future's callbacks run on the thread that sets
/// the outcome. Destroying a promise fails its unfinished future with InvalidStateError.
template <class T>
class Promise {
 public:
  /// Makes a promise whose future is pending.
  Promise() : state_(new State) { state_->origin()->unset_promise = state_->rules.trace(); }

  /// Returns the promise's future. You may call this more than once.
  [[nodiscard]] Future<T> future() const { return detail::FutureAccess::share<T>(&state()); }

  /// Marks the future as running, after which `cancel()` fails. Returns false if it was cancelled first.
  bool set_running() { return state().rules.set_running(state()); }

  /// Completes the future with a value. Throws InvalidStateError if the future already has an outcome, and a
  /// cancellation counts as one.
  template <class Value = detail::Stored<T>>
    requires(!std::is_void_v<T> && std::convertible_to<Value, T>)
  void set_result(Value&& value) {
    set_value(std::forward<Value>(value));
  }
  void set_result()
    requires std::is_void_v<T>
  {
    set_value(std::monostate());
  }
  /// Fails the future with an exception. Throws InvalidStateError as `set_result` does.
  void set_exception(const std::exception_ptr& error) { state().rules.set_exception(state(), error); }
  template <std::derived_from<std::exception> Exception>
  void set_exception(const Exception& error) {
    set_exception(std::make_exception_ptr(error));
  }

 private:
  struct State final : detail::DerivedState<T> {
    detail::PromiseRules rules;
  };
  struct Drop {
    void operator()(State* dropped) const noexcept {
      dropped->rules.drop(*dropped);
      // It has counted as a reader too, since `future()` could make one at any time.
      intrusive_ptr_release(dropped);
      dropped->release_producer();
    }
  };

  State& state() const {
    if (!state_) throw InvalidStateError("this promise was moved from");
    return *state_;
  }

  template <class Value>
  void set_value(Value&& value) {
    State& shared = state();
    shared.rules.begin_outcome(shared);
    std::exception_ptr error;
    try {
      shared.value.emplace(std::forward<Value>(value));
    } catch (...) {
      error = detail::current_error();
    }
    shared.rules.finish(shared, error);
  }

  std::unique_ptr<State, Drop> state_;
};

}  // namespace isopool
