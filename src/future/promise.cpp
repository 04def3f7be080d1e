#include "isopool/promise.hpp"

#include <stdexcept>

#include "future/out_of_memory.hpp"

namespace isopool::detail {

bool PromiseRules::set_running(FutureCore& core) {
  if (core.try_start()) return true;
  if (core.status() == Status::cancelled) return false;
  throw InvalidStateError("set_running() was called on a promise that is already running or done");
}

void PromiseRules::begin_outcome(FutureCore& core) {
  if (!core.try_start() && core.status() == Status::cancelled) {
    throw InvalidStateError("this promise's future was cancelled; call set_running() first to find out");
  }
  if (has_outcome_.exchange(true)) throw InvalidStateError("this promise already has an outcome");
}

void PromiseRules::set_exception(FutureCore& core, const std::exception_ptr& error) {
  if (!error) throw std::invalid_argument("isopool: set_exception() needs an exception, not null");
  begin_outcome(core);
  finish(core, error);
}

void PromiseRules::drop(FutureCore& core) noexcept {
  if (has_outcome_ || (!core.try_start() && core.status() == Status::cancelled)) return;
  finish(core, make_error([] { return InvalidStateError("the promise was dropped without an outcome"); }));
}

void PromiseRules::finish(FutureCore& core, const std::exception_ptr& error) noexcept {
  // Whoever sees the outcome may destroy the promise, and the future, before this returns.
  const boost::intrusive_ptr<FutureCore> keep_alive(&core);
  unset_.reset();
  CallbackQueue to_run;
  core.settle(error ? Status::failed : Status::succeeded, error, to_run);
  to_run.run();
}

}  // namespace isopool::detail
