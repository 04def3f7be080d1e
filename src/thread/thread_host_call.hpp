#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <utility>

#include "future/event_count.hpp"
#include "schedule/host_callable.hpp"

namespace isopool::detail {

/// A call to a host function from a thread pool's task.
class ThreadHostCall final : public HostCall {
 public:
  /// It lies on the task's stack, and may be gone as soon as it `is_answered`. The EventCount outlasts it.
  struct Caller {
    EventCount& wakeup;
    std::exception_ptr error{};
    std::atomic<bool> is_answered = false;
  };

  ThreadHostCall(Kind own_kind, const Slice& items, std::size_t held_bytes,
                 std::unique_ptr<LocalInvocation>& invocation, Caller& caller) noexcept
      : HostCall(own_kind, items, held_bytes), invocation_(std::move(invocation)), caller_(caller) {}

  void answer() noexcept ISOPOOL_LOCKED override {
    EventCount& wakeup = caller_.wakeup;
    caller_.is_answered.store(true, std::memory_order_release);  // releases the result or the error
    wakeup.notify();
  }

 private:
  void invoke() override { invocation_->run(function->body()); }
  void keep_error(const std::exception_ptr& error) noexcept override { caller_.error = error; }
  void drop_arguments() noexcept override { invocation_.reset(); }

  std::unique_ptr<LocalInvocation> invocation_;
  Caller& caller_;
};

}  // namespace isopool::detail
