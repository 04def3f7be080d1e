#include "schedule/callback_thread.hpp"

#include "future/sleeper.hpp"
#include "os/idle_history.hpp"
#include "schedule/own_thread.hpp"

namespace isopool::detail {

void CallbackThread::start(const std::string& name, const Backend& pool, std::size_t stack_size,
                           IdleWork idle_work) {
  if (thread_.joinable()) return;
  auto body = [this, owner = pool.share(), idle = std::move(idle_work)] {
    const OwnThread own(*owner);
    run(idle);
    if (idle) idle(never);
  };
  thread_ = os::Thread(name, std::move(body), stack_size);
  const os::LockGuard lock(mutex_);
  is_running_ = !is_finishing_;
}

void CallbackThread::post(CallbackQueue& callbacks) noexcept {
  bool was_empty = false;
  if (const os::LockGuard lock(mutex_); is_running_) {
    was_empty = queue_.empty();
    queue_.splice(callbacks);
  }
  if (was_empty) posted_.notify();
}

void CallbackThread::post_at(Deadline time, std::unique_ptr<Callback> callback) {
  {
    const os::LockGuard lock(mutex_);
    timed_.emplace(time, std::move(callback));
  }
  posted_.notify();
}

void CallbackThread::finish() noexcept {
  if (const os::LockGuard lock(mutex_); std::exchange(is_finishing_, true)) return;
  posted_.notify();
}

bool CallbackThread::has_callbacks() noexcept {
  const os::LockGuard lock(mutex_);
  return !queue_.empty();
}

void CallbackThread::move_callbacks_to(CallbackQueue& queue) noexcept {
  const os::LockGuard lock(mutex_);
  queue.splice(queue_);
}

void CallbackThread::run(const IdleWork& idle_work) {
  os::IdleHistory history;
  for (Deadline next_idle_work = never;;) {
    Wait wait = posted_.watch();
    CallbackQueue to_run;
    {
      const os::LockGuard lock(mutex_);
      to_run.splice(queue_);
      while (!timed_.empty() && has_passed(timed_.begin()->first))
        to_run.push(std::move(timed_.extract(timed_.begin()).mapped()));
      if (!timed_.empty()) wait.deadline = timed_.begin()->first;
      if (to_run.empty() && is_finishing_) {
        is_running_ = false;
        return;
      }
    }
    if (!to_run.empty()) {
      history.note_work();
      CallbackLoop(to_run, this).run();
      continue;
    }
    spin_on(wait, history.spinner());
    if (wait.is_over()) continue;
    if (idle_work && (next_idle_work == never || has_passed(next_idle_work))) {
      has_idle_timer_ = false;
      next_idle_work = idle_work(Clock::now());
      has_idle_timer_ = next_idle_work != never;
    }
    wait.deadline = std::min(wait.deadline, next_idle_work);
    history.begin_sleep();
    sleep_idly(wait);
    history.end_sleep();
  }
}

}  // namespace isopool::detail
