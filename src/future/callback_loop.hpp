#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "isopool/detail/future/callback.hpp"

namespace isopool::detail {

/// Where other threads leave callbacks for one thread.
class CallbackInbox {
 public:
  [[nodiscard]] virtual bool has_callbacks() noexcept = 0;
  virtual void move_callbacks_to(CallbackQueue& queue) noexcept = 0;

 protected:
  ~CallbackInbox() = default;
};

/// A thread's pass through a queue of callbacks. A callback that waits holds up those behind it, and this is
/// how its wait finds them. Loops nest, as when a callback sets a promise.
class CallbackLoop {
 public:
  explicit CallbackLoop(CallbackQueue& queue, CallbackInbox* inbox = nullptr) noexcept
      : queue_(queue), inbox_(inbox), outer_(std::exchange(innermost, this)) {}
  CallbackLoop(const CallbackLoop&) = delete;
  CallbackLoop& operator=(const CallbackLoop&) = delete;
  ~CallbackLoop() { innermost = outer_; }

  /// Null unless this thread is in a callback.
  [[nodiscard]] static CallbackLoop* current() noexcept { return innermost; }

  /// For a forked child, which must not run its parent's callbacks.
  static void forget_inherited() noexcept { innermost = nullptr; }

  void run() noexcept {
    while (!queue_.empty()) run(queue_.pop());
  }

  // These cover the outer loops too.

  /// Queues the callbacks that other threads have left in the inbox.
  void take_arrivals() noexcept;
  /// Another thread may ask these two while the loop's own sleeps.
  [[nodiscard]] bool has_arrivals() const noexcept;
  [[nodiscard]] bool has_queued_callbacks() const noexcept;
  /// Runs the next callback ahead of its turn. Returns false if there is none.
  bool run_next() noexcept;
  /// The same for a queued one that is urgent, or that `is_awaited`.
  bool run_awaited(const std::function<bool(const FutureCore* completed)>& is_awaited);

 private:
  void run(std::unique_ptr<Callback> callback) noexcept;

  static constinit inline thread_local CallbackLoop* innermost = nullptr;

  CallbackQueue& queue_;
  CallbackInbox* const inbox_;
  CallbackLoop* const outer_;
};

}  // namespace isopool::detail
