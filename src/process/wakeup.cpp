#include "process/wakeup.hpp"

#include <algorithm>
#include <cassert>
#include <numeric>

#include "os/spinner.hpp"

namespace isopool::detail {

void Wakeup::open(const Channel& channel) noexcept {
  channel_.emplace(channel);
  queue().request_wakeup();
}

bool Wakeup::collect(Waiter* waiter) noexcept {
  const bool has_news = channel_->collector.collect(waiter);
  if (std::cmp_less(channel_->calls.open(), scheduler_.max_workers())) busy_since_ = never;
  return has_news;
}

[[gnu::noinline]] void Wakeup::collect_for_submitter() noexcept {
  constexpr std::chrono::microseconds quick{100};
  constexpr std::chrono::microseconds rest{500};
  if (channel_->calls.open() < submissions_per_look / 2) return;  // somebody else keeps up
  collect();
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_submitters_look_, now) < quick) rest_end_ = now + rest;
}

void Wakeup::begin_polling() noexcept {
  if (pollers_++ != 0) return queue().renew_look();
  queue().cancel_wakeup();
  second_look_ = never;
}

void Wakeup::end_polling(Waiter* waiter) noexcept {
  assert(pollers_ > 0);
  if (--pollers_ != 0) return;
  // Whatever was published before the request could be seen is read here.
  queue().request_wakeup();
  collect(waiter);
  if (channel_->calls.has_chunks()) second_look_ = Clock::now() + longest_pause;
}

bool Wakeup::look_again(Clock::time_point now) noexcept {
  if (now >= second_look_) second_look_ = never;
  return collect();
}

/// Whether there has been work for every worker for a while. Then polling would hurry nothing. It could even
/// keep a CPU to itself, which to the kernel looks balanced, while two workers share another.
bool Wakeup::is_saturated() noexcept {
  constexpr std::chrono::milliseconds proof{1};
  if (std::cmp_less(channel_->calls.open(), scheduler_.max_workers())) return false;
  const Clock::time_point now = Clock::now();
  busy_since_ = std::min(busy_since_, now);
  return now - busy_since_ >= proof;
}

/// A thread that takes results singly, as fast as busy workers make them, would never block, and would keep a
/// CPU from them.
bool Wakeup::has_come_straight_back() noexcept {
  constexpr std::chrono::microseconds straight_back{50};
  if (std::cmp_less_equal(channel_->calls.open(), scheduler_.max_workers())) return false;
  const Clock::time_point now = Clock::now();
  return now - std::exchange(last_wait_, now) <= straight_back;
}

/// When work is rare, a waiter would spin for all the time that a worker takes to wake. So it sleeps instead,
/// where that worker can wake it directly. Whatever else ends its wait is seen a spin's length later.
void Wakeup::sleep_until_worker_wakes(const Wait& wait, Waiter& waiter) noexcept {
  const os::FutexWord& word = queue().waiter_wakes();
  const std::uint32_t seen = word.load();
  queue().request_waiter_wakeup();
  if (!collect(&waiter) && !wait.is_over()) {
    const Scheduler::Unlock unlock(scheduler_);
    // The word may have been unmapped by now, which the kernel takes as no reason to sleep.
    os::futex_wait(word, seen, os::FutexScope::shared,
                   std::min(wait.deadline, Clock::now() + os::Spinner::patience));
  }
  if (channel_) queue().cancel_wakeup();
}

void Wakeup::assist(const Wait& wait) {
  constexpr int plenty = 8;  // calls per worker, so that none runs dry while two threads wake
  // A load() cannot be cut short, so a wait with a deadline leaves it to the loader.
  Waiter waiter{wait.deadline == never ? wait.job : nullptr, std::nullopt};
  os::Spinner spinner;
  for (bool is_first = true, is_polling = false, is_patient = true;;
       is_patient = !has_passed(wait.deadline) && spinner.spin()) {
    const Scheduler::Lock lock(scheduler_);
    if (!channel_) return;
    if (std::exchange(is_first, false) && !has_passed(wait.deadline) && has_come_straight_back()) {
      if (std::cmp_greater_equal(channel_->calls.open(), plenty * scheduler_.max_workers()) && is_saturated())
        return;
      spinner.yield_from_now();
      continue;
    }
    collect(&waiter);
    if (!is_patient || wait.is_over() || waiter.outcome || (spinner.will_yield() && is_saturated())) {
      if (is_polling) end_polling(&waiter);
      break;
    }
    if (std::exchange(is_polling, true)) continue;
    begin_polling();
    if (channel_->active.take_rare_wakeup() && pollers_ == 1) sleep_until_worker_wakes(wait, waiter);
  }
  if (waiter.outcome) loader_.load(std::move(*waiter.outcome));
}

void Wakeup::begin_round() noexcept {
  queue().defer_wakeups_until(0);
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
    return rest_end_;
  }
  if (pace == Pace::gather) {
    // Results gather until half of the queue has been taken.
    channel_->calls.catch_up();
    queue().defer_wakeups_until(std::midpoint(queue().oldest(), queue().tail()));
  }
  end_polling();
  return pace == Pace::gather ? Clock::now() + longest_pause : never;
}

}  // namespace isopool::detail
