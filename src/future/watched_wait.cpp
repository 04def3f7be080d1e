#include "future/watched_wait.hpp"

#include <algorithm>
#include <new>
#include <unordered_set>

#include "future/callback_loop.hpp"
#include "future/running_host_call.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {
namespace {

/// A wait that could end by itself is left alone for this long, so that a program which does not stall sees
/// no spare worker, subtask or cancellation.
constexpr std::chrono::seconds stall_patience{1};
constexpr std::chrono::milliseconds first_look{500};
/// Nothing tells a task or callback when what it waits for has been queued, so it looks early.
constexpr std::chrono::milliseconds first_look_for_own_work{1};
constexpr std::chrono::milliseconds hurried_pause{10};

}  // namespace

UserWait WatchedWait::describe() const noexcept {
  return {.purpose = purpose_,
          .pool = purpose_ != UserWait::Purpose::result ? pool_ : nullptr,
          .is_in_user_code = SubtaskRunner::current != nullptr || CallbackLoop::current() != nullptr ||
                             RunningHostCall::current != nullptr,
          .has_reported = has_reported_,
          .has_own_work = has_subtask_,
          .holds_up_host_calls = holds_up_host_calls_};
}

[[gnu::noinline]] bool WatchedWait::sleep_and_look(const Wait& wait) {
  for (bool has_slept = false; !wait.is_over(); has_slept = true) {
    const Clock::time_point now = Clock::now();
    if (now >= wait.deadline) return false;
    start_ = std::min(start_, now);
    const Clock::duration elapsed = now - start_;
    const bool is_hurried = Sleeper::was_stalled_lately(now);
    Clock::duration pause = describe().is_in_user_code ? first_look_for_own_work : first_look;
    pause = std::min<Clock::duration>(std::max(pause, elapsed), is_hurried ? hurried_pause : stall_patience);
    const Deadline until = std::min(wait.deadline, now + pause);
    const bool is_long = has_slept && (is_hurried || elapsed >= first_look);

    std::optional<Sleeper::Order> order;
    try {
      // A callback cannot be cut short, so a short wait with a deadline runs none.
      if (((wait.deadline == never || elapsed >= first_look) && run_callback()) || run_subtask(wait))
        return true;
      if (RunningHostCall::current != nullptr && wait.deadline == never) {
        check_own_caller();
        if (refuse_host_calls(/*is_stalled=*/false)) {
          start_ = never;  // other items are likely to make the same call soon
          return true;
        }
      }
      if (is_long) look_at_pools(elapsed >= stall_patience);
      if (is_long && wait.deadline == never) {
        order = Sleeper::sleep(wait, describe(), until);
        // A subtask may have been queued or taken meanwhile, and then the order is out of date.
        const bool had_subtask = has_subtask_;
        if (order && (run_subtask(wait) || has_subtask_ != had_subtask)) return true;
      } else {
        sleep_once(wait, until);
      }
    } catch (const std::bad_alloc&) {
      sleep_once(wait, until);  // a wait must not fail because there is no memory to watch it
    }
    if (order && !wait.is_over()) carry_out(order->remedy, wait);
  }
  return true;
}

// A subtask cannot be cut short, so a wait with a deadline runs none.
[[gnu::noinline]] bool WatchedWait::run_subtask_eagerly(const Wait& wait) {
  SubtaskRunner& runner = *SubtaskRunner::current;
  if (!runner.is_eager() || !runner.has_backlog() || goals_ == nullptr || wait.deadline != never ||
      !starved_on_.empty())
    return false;
  return goals_->any_subtask([&](Job& job) { return runner.try_run(job, goals_->has_derived()); });
}

bool WatchedWait::run_subtask(const Wait& wait) {
  SubtaskRunner* const runner = SubtaskRunner::current;
  has_subtask_ = runner != nullptr && goals_ != nullptr &&
                 update_starving(runner->pool(), runner->has_backlog()) && wait.deadline == never &&
                 goals_->any_subtask([&](Job& job) { return runner->can_run(job); });
  if (!has_subtask_ || !(runner->is_eager() || runner->pool().is_blocked())) return false;
  runner->become_eager();
  stop_starving();
  return run_subtask_eagerly(wait);
}

bool WatchedWait::run_callback() {
  CallbackLoop* const callbacks = CallbackLoop::current();
  if (callbacks == nullptr) return false;
  callbacks->take_arrivals();
  if (goals_ == nullptr || !callbacks->has_queued_callbacks() || !goals_->has_derived()) return false;
  return callbacks->run_awaited([&](const FutureCore* future) { return goals_->is_derived(future); });
}

void WatchedWait::check_own_caller() {
  if (purpose_ != UserWait::Purpose::result || goals_ == nullptr || !goals_->needs_every_job()) return;
  const HostCaller& caller = RunningHostCall::current->caller;
  if (!goals_->any_job([&](const Job& job) { return &job == caller.job || caller.holds_up_actor_for(job); }))
    return;
  throw Deadlock(
      "a host function waits for the task that has called it, or for another call on that task's actor, and "
      "neither can finish before the function returns; let the task do that work, or do not wait for it "
      "here");
}

bool WatchedWait::refuse_host_calls(bool is_stalled) {
  std::unordered_set<const Job*> jobs;
  if (goals_ != nullptr)
    static_cast<void>(goals_->any_job([&](const Job& job) { return jobs.insert(&job), false; }));
  // With no goals this is a shutdown, which needs all the work of its pool, or else a wait for room.
  const auto may_need = [&](const HostCaller& caller) {
    if (goals_ == nullptr) return purpose_ != UserWait::Purpose::result;
    if (jobs.contains(caller.job)) return true;
    return caller.waits &&
           std::ranges::any_of(jobs, [&](const Job* job) { return caller.holds_up_actor_for(*job); });
  };
  const auto needs = [&](const HostCaller& caller) {
    const bool needs_all = is_stalled || goals_ == nullptr || goals_->needs_every_job();
    return needs_all ? may_need(caller) : goals_->needs_item(caller.job, caller.item);
  };
  bool has_refused = false;
  holds_up_host_calls_ = false;
  for (const std::shared_ptr<WatchedPool>& pool : WatchedPool::all()) {
    if (goals_ == nullptr && pool.get() != pool_) continue;
    const std::uint64_t function = RunningHostCall::current->function;
    has_refused |= pool->refuse_calls(function, std::cref(needs), /*only_ask=*/false);
    holds_up_host_calls_ |= pool->refuse_calls(function, std::cref(may_need), /*only_ask=*/true);
  }
  return has_refused;
}

void WatchedWait::look_at_pools(bool is_overdue) {
  for (const std::shared_ptr<WatchedPool>& pool : WatchedPool::all()) {
    if (purpose_ == UserWait::Purpose::result) {
      SubtaskRunner* const runner = SubtaskRunner::current;
      const bool is_own = runner != nullptr && &runner->pool() == pool.get();
      if (update_starving(*pool, is_own ? runner->has_backlog() : pool->is_blocked()) &&
          pool->relieve(is_overdue))
        Sleeper::note_stall();
    } else if (is_overdue && purpose_ == UserWait::Purpose::exit) {
      if (pool->cut_own_streams_short()) Sleeper::note_stall();
      pool->abandon_promises(/*only_if_idle=*/true);
    } else if (is_overdue && purpose_ == UserWait::Purpose::abandoning && pool.get() == pool_) {
      pool->abandon_promises(/*only_if_idle=*/true);
    }
  }
}

void WatchedWait::carry_out(const Remedy& remedy, const Wait& wait) {
  switch (remedy.kind) {
    case Remedy::Kind::run_own_work:
      if (has_subtask_) return SubtaskRunner::current->become_eager();
      stop_starving();
      while (!wait.is_over() && CallbackLoop::current()->run_next()) {
      }
      return;
    case Remedy::Kind::add_spare:
      return remedy.pool->add_spare();
    case Remedy::Kind::refuse_host_calls:
      try {
        refuse_host_calls(/*is_stalled=*/true);
      } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): the next look tries again
      }
      return;
    case Remedy::Kind::cut_streams:
      return remedy.pool->cut_streams_short();
    case Remedy::Kind::abandon_promises:
      return remedy.pool->abandon_promises(/*only_if_idle=*/false);
    case Remedy::Kind::fail_awaiting:
      return remedy.pool->fail_awaiting(deadlock_error(remedy, describe(), awaited_));
    case Remedy::Kind::report:
      has_reported_ = true;
      return report_hang();
    case Remedy::Kind::fail_wait:
      std::rethrow_exception(deadlock_error(remedy, describe(), awaited_));
  }
}

bool WatchedWait::update_starving(WatchedPool& pool, bool may_starve) {
  const auto needs_worker = [&](Job& job) { return pool.needs_worker(job); };
  const bool is_starving = may_starve && (goals_ != nullptr ? goals_->any_job(needs_worker) : &pool == pool_);
  const auto known = std::ranges::find(starved_on_, &pool, &std::shared_ptr<WatchedPool>::get);
  if (!is_starving && known == starved_on_.end()) return false;
  if (is_starving && known == starved_on_.end()) starved_on_.push_back(pool.share());
  pool.set_starving(is_starving);  // each time, since a wait inside this one may have changed it
  if (!is_starving) starved_on_.erase(known);
  return is_starving;
}

[[gnu::noinline]] void WatchedWait::stop_starving() noexcept {
  for (const std::shared_ptr<WatchedPool>& pool : std::exchange(starved_on_, {})) pool->set_starving(false);
}

}  // namespace isopool::detail
