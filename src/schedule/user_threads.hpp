#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

#include "schedule/callback_thread.hpp"
#include "schedule/deferred_work.hpp"

namespace isopool::detail {

/// The two threads on which a pool runs the user's code, other than tasks, when the thread at hand must not.
///
///   isopool-loader   what other work waits for: loading results, saving the arguments of a task that has
///                    waited, and destructors
///   isopool-callbk   what nothing waits for: callbacks, `on_task_done` and `on_progress`
///
/// A process or MPI pool starts them at once, and hands them everything. A thread pool's workers run such
/// code themselves, so it starts them only for its timer, an actor, a stream's callbacks, `on_task_done`,
/// `on_progress` or a host function. Whatever is posted while they are not running stays with the caller.
class UserThreads {
 public:
  /// The threads get at least the workers' stack, since they destroy what workers have made.
  UserThreads(const Backend& pool, std::optional<std::size_t> worker_stack) noexcept
      : pool_(pool), worker_stack_(worker_stack.value_or(0)) {}

  /// Does nothing the second time. The loader does `idle_work`. Throws std::system_error.
  void start(CallbackThread::IdleWork idle_work = {});
  /// The threads end when they next have nothing to do.
  void finish() noexcept;
  void join() noexcept;

  [[nodiscard]] std::size_t stack_size() const noexcept {
    return std::max(worker_stack_, os::default_stack_size());
  }
  [[nodiscard]] CallbackThread& loader() noexcept { return loader_; }
  [[nodiscard]] CallbackThread& callbacks() noexcept { return callbacks_; }

  /// Takes the callbacks of that work. Call it under the pool's lock, which keeps them in order. Its jobs go
  /// to `take_jobs()` after the lock.
  void take_over(DeferredWork& work) noexcept {
    work.is_for_user_threads = true;
    if (!work.callbacks.empty()) take_callbacks(work.callbacks);
  }
  void take_callbacks(CallbackQueue& callbacks) noexcept;
  void take_jobs(JobList& finished) noexcept;

  /// Runs `work()` on the loader. If this returns false, it has been destroyed without running.
  template <class Work>
  [[nodiscard]] bool try_post(Work work) noexcept {
    CallbackQueue single;
    try {
      single.push(make_callback([run = std::move(work)](CallbackQueue& /*to_run*/) mutable { run(); }));
    } catch (const std::bad_alloc&) {
      return false;
    }
    loader_.post(single);
    return single.empty();
  }
  /// Destroys it on the loader, since freeing shared memory may take long.
  template <class T>
  void free_later(T held) noexcept {
    static_cast<void>(try_post([last = std::move(held)] { static_cast<void>(last); }));
  }

 private:
  const Backend& pool_;
  const std::size_t worker_stack_;
  std::atomic<bool> needs_no_start_ = false;  // they have been started, or are not wanted any more
  std::mutex handles_mutex_;
  CallbackThread loader_;
  CallbackThread callbacks_;
};

}  // namespace isopool::detail
