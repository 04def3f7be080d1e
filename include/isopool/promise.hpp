#pragma once

#include <atomic>
#include <concepts>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/future.hpp"

namespace isopool {

namespace detail {

/// The rules of a promise, apart from the type of its value.
class PromiseRules {
 public:
  bool set_running(FutureCore& core);
  /// Wins the right to set the outcome, or throws InvalidStateError.
  void begin_outcome(FutureCore& core);
  void set_exception(FutureCore& core, const std::exception_ptr& error);
  void drop(FutureCore& core) noexcept;
  void finish(FutureCore& core, const std::exception_ptr& error) noexcept;
  [[nodiscard]] PromiseTrace trace() const noexcept { return unset_; }

 private:
  std::atomic<bool> has_outcome_ = false;
  std::shared_ptr<UnsetPromises> unset_ = make_unset_promise();
};

}  // namespace detail

/// Makes a future by hand. Its callbacks run on the thread that sets the outcome. A promise that is
/// dropped unset fails its future with InvalidStateError.
template <class T>
class Promise {
 public:
  Promise() : state_(new State) { state_->origin()->unset_promise = state_->rules.trace(); }

  [[nodiscard]] Future<T> future() const { return detail::FutureAccess::share<T>(&state()); }

  /// False if the future was cancelled. After true, it no longer can be.
  bool set_running() { return state().rules.set_running(state()); }

  /// These throw InvalidStateError for a second outcome, and a cancellation counts as the first.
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
