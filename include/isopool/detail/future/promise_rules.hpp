// The part of a Promise that is compiled once.
#pragma once

#include <atomic>
#include <exception>
#include <memory>

#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/future/promise_trace.hpp"

namespace isopool::detail {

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

}  // namespace isopool::detail
