#include "process/wakeup.hpp"

#include <algorithm>
#include <cassert>
#include <numeric>

#include "os/spinner.hpp"

namespace isopool::detail {

void Wakeup::open(PoolParts& parts) noexcept {
  parts_ = &parts;
  queue().request_wakeup();
}

bool Wakeup::collect(Waiter* waiter) noexcept {
  const bool has_news = parts_->collector.collect(waiter);
  // At once, since all that is decided here goes by how full the queue is.
  if (scheduler_.pool_lane().startable() != 0) parts_->refill();
  if (std::cmp_less(parts_->open_calls(), scheduler_.max_workers())) busy_since_ = never;
  return has_news;
}

[[gnu::noinline]] void Wakeup::collect_for_submitter() noexcept {
  constexpr std::chrono::microseconds quick{100};
  constexpr std::chrono::microseconds rest{500};
  if (parts_->open_calls() < submissions_per_look / 2) return;  // somebody else keeps up
  collect();
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_submitters_look_, now) < quick) rest_end_ = now + rest;
}

void Wakeup::begin_polling() noexcept {
  if (pollers_++ != 0) return queue().renew_look();
  queue().cancel_wakeup();
  end_deferral();  // its timer goes too
  second_look_ = never;
}

void Wakeup::end_polling(Waiter* waiter) noexcept {
  assert(pollers_ > 0);
  if (--pollers_ != 0) return;
  // Whatever was published before the request could be seen is read here.
  queue().request_wakeup();
  collect(waiter);
  if (parts_->pool_lane->calls.has_chunks()) second_look_ = Clock::now() + longest_pause;
}

bool Wakeup::look_again(Clock::time_point now) noexcept {
  if (now < second_look_) return false;
  second_look_ = never;
  end_deferral();
  return collect();
}

/// Whether there has been work for every worker for a while. Then polling would hurry nothing. It could even
/// keep a CPU to itself, which to the kernel looks balanced, while two workers share another.
bool Wakeup::is_saturated() noexcept {
  constexpr std::chrono::milliseconds proof{1};
  if (std::cmp_less(parts_->open_calls(), scheduler_.max_workers())) return false;
  const Clock::time_point now = Clock::now();
  busy_since_ = std::min(busy_since_, now);
  return now - busy_since_ >= proof;
}

/// A thread that takes results singly, as fast as busy workers make them, would never block, and would keep a
/// CPU from them.
bool Wakeup::has_come_straight_back() noexcept {
  constexpr std::chrono::microseconds straight_back{50};
  if (std::cmp_less_equal(parts_->open_calls(), scheduler_.max_workers())) return false;
  const Clock::time_point now = Clock::now();
  return now - std::exchange(last_wait_, now) <= straight_back;
}

/// Results then gather until half of the queue has been taken, or a worker runs dry. The caller sets a timer.
void Wakeup::defer_wakeups() noexcept {
  const auto defer = [](CallTable& calls) {
    calls.catch_up();
    calls.queue().defer_wakeups_until(std::midpoint(calls.queue().oldest(), calls.queue().tail()));
  };
  defer(parts_->pool_lane->calls);
  for (const WorkerProcess& worker : parts_->assigner.workers()) defer(worker.dispatcher->calls);
  defers_in_sandbox_ = scheduler_.is_sandboxed();
  if (defers_in_sandbox_) scheduler_.note_change(scheduler_.pool_lane());  // a claim may be damaged
}

void Wakeup::end_deferral() noexcept {
  queue().defer_wakeups_until(0);
  if (!std::exchange(defers_in_sandbox_, false)) return;
  for (const WorkerProcess& worker : parts_->assigner.workers())
    worker.dispatcher->calls.queue().defer_wakeups_until(0);
}

/// Whether all workers are busy, and none would run dry while this thread wakes.
bool Wakeup::has_plenty_of_work() noexcept {
  constexpr int calls_per_worker = 8;
  return std::cmp_greater_equal(parts_->open_calls(), calls_per_worker * scheduler_.max_workers()) &&
         is_saturated();
}

/// A worker wakes this poller directly. Whatever else ends its wait is seen when the sleep ends.
void Wakeup::sleep_briefly(const Wait& wait, std::chrono::nanoseconds longest,
                           std::uint32_t wakes_seen) noexcept {
  const os::FutexWord& word = queue().waiter_wakes();
  {
    const Scheduler::Unlock unlock(scheduler_);
    // The word may have been unmapped by now, which the kernel takes as no reason to sleep.
    os::futex_wait(word, wakes_seen, os::FutexScope::shared, std::min(wait.deadline, Clock::now() + longest));
  }
  if (parts_ != nullptr) queue().cancel_wakeup();
}

void Wakeup::assist(const Wait& wait) {
  // A load() cannot be cut short, so a wait with a deadline leaves it to the loader.
  Waiter waiter{wait.deadline == never ? wait.job : nullptr, std::nullopt};
  for (bool is_busy = poll(wait, waiter);
       is_busy && !wait.is_over() && !waiter.outcome && !has_passed(wait.deadline);)
    is_busy = gather(wait, waiter);
  if (waiter.outcome) loader_.load(std::move(*waiter.outcome));
}

/// Returns whether it has stopped because the workers have plenty of work.
bool Wakeup::poll(const Wait& wait, Waiter& waiter) noexcept {
  os::Spinner spinner;
  for (bool is_first = true, is_polling = false, is_patient = true;;
       is_patient = !has_passed(wait.deadline) && spinner.spin()) {
    const Scheduler::Lock lock(scheduler_);
    if (parts_ == nullptr) return false;
    if (std::exchange(is_first, false) && !has_passed(wait.deadline) && has_come_straight_back()) {
      if (has_plenty_of_work()) return true;
      spinner.yield_from_now();
      continue;
    }
    collect(&waiter);
    const auto has_result = [&] { return wait.is_over() || waiter.outcome; };
    if (!is_patient || has_result() || (spinner.will_yield() && is_saturated())) {
      if (is_polling) end_polling(&waiter);
      return !has_result() && has_plenty_of_work();
    }
    if (std::exchange(is_polling, true)) continue;
    begin_polling();
    if (!parts_->active.take_rare_wakeup() || pollers_ != 1 || !can_wake_waiters()) continue;
    // Work is rare, so this thread would spin for all the time that a worker takes to wake.
    const std::uint32_t wakes = queue().request_waiter_wakeup();
    collect(&waiter) || has_result() ? queue().cancel_wakeup()
                                     : sleep_briefly(wait, os::Spinner::patience, wakes);
  }
}

/// Does the manager's job for one pause, which spares a wake-up and keeps the results in this thread's cache.
/// Returns whether any came.
bool Wakeup::gather(const Wait& wait, Waiter& waiter) noexcept {
  const Scheduler::Lock lock(scheduler_);
  if (parts_ == nullptr || !can_wake_waiters() || pollers_ > (is_manager_polling_ ? 1 : 0) ||
      loader_.loading() != 0 || !has_plenty_of_work())
    return false;
  begin_polling();
  defer_wakeups();
  sleep_briefly(wait, longest_pause, queue().request_waiter_wakeup());
  if (parts_ == nullptr) return false;
  const bool has_news = collect(&waiter);
  has_news ? defer_wakeups() : end_deferral();
  end_polling(&waiter);
  if (has_news) second_look_ = Clock::now() + longest_pause;
  return has_news;
}

void Wakeup::begin_round() noexcept {
  if (queue().defer_fence(false)) parts_->refill();
  end_deferral();
  std::exchange(is_manager_polling_, true) ? queue().renew_look() : begin_polling();
}

Wakeup::Pace Wakeup::poll_for_a_while(const Supervisor& supervisor, os::IdleHistory& history) noexcept {
  // Less than a wake-up would take, and enough that a submitting thread seldom finds the lock held.
  constexpr std::chrono::microseconds interval{30};
  os::Spinner spinner = history.spinner();
  int finds = 0;
  do {
    const Scheduler::Lock lock(scheduler_);
    if (!has_passed(rest_end_)) return Pace::rest;
    if (collect()) {
      ++finds;
      history.note_work();
    }
    if (finds == 0 || pollers_ > 1 || supervisor.has_command()) return Pace::sleep;
    if (is_saturated()) return Pace::gather;
  } while (spinner.spin_for(interval));
  return finds > 1 ? Pace::poll : Pace::sleep;
}

Deadline Wakeup::end_round(Pace pace) noexcept {
  if (pace == Pace::poll) return at_once;
  is_manager_polling_ = false;
  if (pace == Pace::rest) {
    --pollers_;
    // The fence costs a submitter a tenth of its time, and the next round is sure to come.
    queue().defer_fence(true);
    return rest_end_;
  }
  if (pace == Pace::gather) defer_wakeups();
  end_polling();
  return pace == Pace::gather ? Clock::now() + longest_pause : never;
}

}  // namespace isopool::detail
