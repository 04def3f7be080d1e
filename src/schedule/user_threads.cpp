#include "schedule/user_threads.hpp"

#include "os/signals.hpp"

namespace isopool::detail {

void UserThreads::start(CallbackThread::IdleWork idle_work) {
  if (needs_no_start_) return;  // also without the lock, which a thread that joins this one may hold
  const std::lock_guard lock(handles_mutex_);
  if (needs_no_start_) return;
  const os::SignalsBlocked blocked;
  loader_.start("isopool-loader", pool_, stack_size(), std::move(idle_work));
  callbacks_.start("isopool-callbk", pool_, stack_size());
  needs_no_start_ = true;
}

void UserThreads::finish() noexcept {
  needs_no_start_ = true;
  loader_.finish();
  callbacks_.finish();
}

void UserThreads::join() noexcept {
  const std::lock_guard lock(handles_mutex_);
  loader_.join();
  callbacks_.join();
}

void UserThreads::take_jobs(JobList& finished) noexcept {
  try {
    const auto work = std::make_shared<DeferredWork>();
    work->finished.swap(finished);
    if (!try_post([work] { work->run(); })) work->finished.swap(finished);
  } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): the caller releases them
  }
}

void UserThreads::take_callbacks(CallbackQueue& callbacks) noexcept {
  /// Runs urgent callbacks on the loader, and passes on the others that follow from those.
  struct Urgent final : Callback {
    explicit Urgent(CallbackThread& thread) noexcept : others(thread) {}
    void run(CallbackQueue& to_run) override {
      while (const std::unique_ptr<Callback> next = queue.pop_urgent()) next->run(queue);
      if (!queue.empty()) others.post(queue);
      to_run.splice(queue);  // if that thread has ended
    }
    CallbackThread& others;
    CallbackQueue queue;
  };
  // Without the memory for this, the urgent ones are only delayed.
  if (std::unique_ptr<Urgent> urgent{callbacks.has_urgent() ? new (std::nothrow) Urgent(callbacks_)
                                                            : nullptr}) {
    while (callbacks.has_urgent()) urgent->queue.push(callbacks.pop_urgent());
    CallbackQueue single;
    single.push(std::move(urgent));
    loader_.post(single);
    callbacks.splice(single);  // if the thread has ended
  }
  if (!callbacks.empty()) callbacks_.post(callbacks);
}

}  // namespace isopool::detail
