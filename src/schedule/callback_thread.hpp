#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "future/callback_loop.hpp"
#include "future/event_count.hpp"
#include "isopool/detail/future/callback.hpp"
#include "os/mutex.hpp"
#include "os/thread.hpp"

namespace isopool::detail {

/// A thread of a pool's own that runs callbacks, in the order of posting.
class CallbackThread final : CallbackInbox {
 public:
  /// Is called with the time when the thread is idle, and with `never` when it ends. Returns when to call it
  /// again.
  using IdleWork = std::function<Deadline(Clock::time_point now)>;

  /// Does nothing if the thread has been started. The thread keeps the pool, and so this object, alive.
  void start(const std::string& name, const Backend& pool, std::size_t stack_size, IdleWork idle_work = {});

  /// Takes the callbacks if the thread is running. Otherwise they are still the caller's to run.
  void post(CallbackQueue& callbacks) noexcept;
  /// Runs the callback at that time, unless the thread has ended by then.
  void post_at(Deadline time, std::unique_ptr<Callback> callback);

  /// There is new idle work. The thread is woken only if it has no time set for that.
  void note_idle_work() noexcept {
    if (!has_idle_timer_) posted_.notify();
  }

  /// The thread ends when it next has nothing to do.
  void finish() noexcept;
  void join() noexcept { thread_.join(); }

 private:
  void run(const IdleWork& idle_work);
  bool has_callbacks() noexcept override;
  void move_callbacks_to(CallbackQueue& queue) noexcept override;

  os::Mutex mutex_;
  CallbackQueue queue_ ISOPOOL_GUARDED_BY(mutex_);
  std::multimap<Deadline, std::unique_ptr<Callback>> timed_ ISOPOOL_GUARDED_BY(mutex_);
  bool is_running_ ISOPOOL_GUARDED_BY(mutex_) = false;
  bool is_finishing_ ISOPOOL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> has_idle_timer_ = false;  // cleared before the idle work looks at what there is
  EventCount posted_;
  os::Thread thread_;
};

}  // namespace isopool::detail
