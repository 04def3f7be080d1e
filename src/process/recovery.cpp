#include "process/recovery.hpp"

#include <algorithm>
#include <cstdio>
#include <new>
#include <string>

#include "process/blame.hpp"
#include "process/crash_report.hpp"

namespace isopool::detail {

Recovery::Recovery(Scheduler& scheduler, Supervisor& supervisor, Dispatcher& dispatcher, Collector& collector,
                   ResultLoader& loader)
    : scheduler_(scheduler),
      supervisor_(supervisor),
      dispatcher_(dispatcher),
      calls_(dispatcher.calls()),
      collector_(collector),
      loader_(loader) {}

std::unique_ptr<WorkerProcess> Recovery::handle_death(WorkerProcess& worker, std::optional<int> status,
                                                      Clock::time_point now) noexcept {
  collector_.read_ring(worker);  // what it published stands
  calls_.catch_up();
  check();  // while its run word can still be asked
  if (worker.actor) {
    lose_actor(worker, status.value_or(0), now);
  } else {
    calls_.for_each([&](PostedCall& call) ISOPOOL_LOCKED {
      if (call.owner == worker.claim()) settle_lost(calls_, call, worker, status.value_or(0), now);
    });
  }
  if (status) report_cut_clean_up(worker, *status);
  if (!worker.holds.empty()) loader_.free_later(std::move(worker.holds));
  dispatcher_.workers().remove(worker);
  std::unique_ptr<WorkerProcess> dead = supervisor_.remove(worker, status, now);

  if (calls_.damaged() != 0) audit();
  check();
  dispatcher_.dispatch();
  return dead;
}

/// No future is left to tell. The callback thread prints it, since a write may block.
void Recovery::report_cut_clean_up(const WorkerProcess& worker, int status) noexcept {
  try {
    const std::optional<std::string> line = describe_cut_clean_up(worker, status);
    if (!line) return;
    scheduler_.deferred().callbacks.push(make_callback(
        [text = *line](CallbackQueue& /*due*/) { std::fprintf(stderr, "isopool: %s\n", text.c_str()); }));
  } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): there is no memory to say it
  }
}

/// With one worker to a queue, the run word tells all that a damaged claim would have.
void Recovery::lose_actor(WorkerProcess& worker, int status, Clock::time_point now) noexcept {
  scheduler_.end_actor(*worker.actor, loss_error(worker, status));
  CallTable& calls = *worker.own_calls;
  const std::optional<RunState> state = worker.run_state();
  calls.for_each([&](PostedCall& call) ISOPOOL_LOCKED {
    const bool was_pending = calls.try_cancel(call);
    if (!was_pending && (call.owner == worker.claim() || (state && state->names(call.ticket)))) {
      settle_lost(calls, call, worker, status, now);
    } else {
      scheduler_.give_back(calls.close(call));
    }
  });
}

void Recovery::settle_lost(CallTable& calls, PostedCall& call, WorkerProcess& worker, int status,
                           Clock::time_point now) noexcept {
  const auto& job = static_cast<const WireJob&>(*call.slice.job);
  const auto [verdict, items] = blame({
      .state = worker.run_state(),
      .kill_reason = worker.kill_reason,
      .status = status,
      .has_damaged_ring = worker.has_damaged_ring,
      .ticket = call.ticket,
      .done = call.done,
      .left = call.slice.count,
      .may_retry = call.slice.attempt < job.retries && !scheduler_.breakdown() &&
                   scheduler_.interruption_of(job) != Interruption::kill,
      .is_killed = scheduler_.is_killed(job),
      .has_lost_server = supervisor_.has_lost_server(),
  });
  Slice lost = calls.close(call);
  scheduler_.give_back(lost.after(items));
  lost.count = items;

  const Clock::time_point start = worker.item.start ? worker.item.start->time : now;
  std::string_view printed;
  if (verdict != Verdict::not_begun && (worker.item.start || verdict != Verdict::cancelled)) {
    worker.item.end_by_death(worker.death.usage, worker.death.peak_at_kill,
                             worker.mailbox.peak_memory_at_crash(), now);
    if (const TaskReport* const report = Collector::close_attempt(lost, worker))
      printed = report->error_output;
  }

  WorkerCounts& counts = scheduler_.worker_counts();
  switch (verdict) {
    case Verdict::not_begun:
      return scheduler_.give_back(lost.as_taken());
    case Verdict::retried:
      ++counts.crashes;
      ++counts.retries;
      return scheduler_.give_back({lost.job, lost.first, 1, lost.attempt + 1, true});
    case Verdict::cancelled:
      return scheduler_.settle(lost, Status::cancelled);
    case Verdict::timed_out:
      ++counts.timeouts;
      return scheduler_.settle(lost, Status::failed, timeout_error(job, start, printed));
    case Verdict::crashed:
      ++counts.crashes;
      return scheduler_.settle(lost, Status::failed, crash_error(job, worker, status, printed));
    case Verdict::broken:
      return scheduler_.settle(lost, Status::failed, scheduler_.breakdown());
  }
}

/// Finds out who has the calls whose claims were overwritten. The order matters. After the first step nobody
/// can take one. Whoever took one before that names it in the second step, or has moved on, and then its
/// outcomes are read in the third.
void Recovery::audit() noexcept {
  calls_.inspect_all();
  for (WorkerProcess& worker : supervisor_.workers()) {
    if (!worker.actor) match_damaged_claim(worker);
  }
  for (WorkerProcess& worker : supervisor_.workers()) collector_.read_ring(worker);

  // A task fails only once it cannot be running. Each death brings another audit, as does new damage.
  const auto is_suspect = [](const WorkerProcess& worker) { return worker.kill_reason != KillReason::none; };
  if (!calls_.needs_audit() && std::ranges::none_of(supervisor_.workers(), is_suspect)) {
    calls_.for_each([&](PostedCall& call) ISOPOOL_LOCKED {
      if (call.owner != Claim::damaged) return;
      const Slice lost = calls_.close(call);
      scheduler_.settle(lost, Status::failed, damage_error(static_cast<WireJob&>(*lost.job)));
    });
  }
  dispatcher_.dispatch();
}

void Recovery::match_damaged_claim(WorkerProcess& worker) noexcept {
  for (;;) {
    const std::optional<RunState> state = worker.run_state();
    if (!state) return supervisor_.kill(worker, KillReason::damaged);
    PostedCall* named = nullptr;
    calls_.for_each([&](PostedCall& call) {
      if (call.owner == Claim::damaged && state->names(call.ticket)) named = &call;
    });
    if (named == nullptr) return;
    if (state->phase() != RunState::Phase::claiming) {
      calls_.set_owner(*named, worker.claim());
      return dispatcher_.withdraw(*named);  // an interruption may have found nobody to tell
    }
    // Nothing says whether its claim succeeded, so it must not go on.
    if (supervisor_.kill_in(*state, worker, KillReason::damaged)) return;
  }
}

void Recovery::break_down() noexcept {
  scheduler_.break_down(supervisor_.breakdown());
  calls_.for_each([&](PostedCall& call) ISOPOOL_LOCKED { dispatcher_.try_take_back(call); });
  while (calls_.needs_audit()) audit();
}

}  // namespace isopool::detail
