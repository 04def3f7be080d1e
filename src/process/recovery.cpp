#include "process/recovery.hpp"

#include <cstdio>
#include <new>
#include <string>

#include "process/blame.hpp"
#include "process/crash_report.hpp"

namespace isopool::detail {

std::unique_ptr<WorkerProcess> Recovery::handle_death(WorkerProcess& worker, std::optional<int> status,
                                                      Clock::time_point now) noexcept {
  Dispatcher& dispatcher = *worker.dispatcher;
  collector_.read(worker);  // what it published stands
  dispatcher.calls.catch_up();
  if (worker.is_sandboxed()) take_back_unclaimed(worker);
  check(dispatcher);  // while its run word can still be asked
  dispatcher.note_death(worker, status.value_or(0));
  dispatcher.calls.for_each([&](PostedCall& call) ISOPOOL_LOCKED {
    if (call.owner == worker.claim()) settle_lost(call, worker, status.value_or(0), now);
  });
  if (status) report_cut_clean_up(worker, *status);
  if (status && worker.id.is_spare && worker.stage < WorkerProcess::Stage::ready)
    scheduler_.relief.note_spare_failure(supervisor_.start_error_of(worker, *status));
  worker.link.free_holds(collector_.links);
  ActiveWorkers::remove(worker);
  worker.assigned.unlink();
  std::unique_ptr<WorkerProcess> dead = supervisor_.remove(worker, status, now);

  if (dispatcher.calls.damaged() != 0) audit(dispatcher);
  if (dispatcher.lane.loss) empty_queue(dispatcher);
  return dead;
}

/// Nobody else takes from a sandboxed worker's queue.
void Recovery::take_back_unclaimed(WorkerProcess& worker) noexcept {
  Dispatcher& dispatcher = *worker.dispatcher;
  PostedCall* const first = dispatcher.calls.first_open();
  // The call that it was killed for is its own, whatever the claim says.
  if (first != nullptr && worker.killed_in && worker.killed_in->names(first->ticket))
    dispatcher.calls.set_owner(*first, worker.claim());
  if (!worker.id.is_dedicated()) dispatcher.take_back_refused(worker);
  // It cannot have got to the later calls that it has claimed, so the first one's fate is not theirs.
  dispatcher.calls.for_each([&](PostedCall& call) {
    if (&call != first && call.owner == worker.claim()) dispatcher.calls.set_owner(call, Claim::damaged);
  });
}

/// No future is left to tell. The callback thread prints it, since a write may block.
void Recovery::report_cut_clean_up(const WorkerProcess& worker, int status) noexcept {
  try {
    const std::optional<std::string> line = describe_cut_clean_up(worker, status);
    if (!line) return;
    scheduler_.deferred.callbacks.push(make_callback(
        [text = *line](CallbackQueue& /*to_run*/) { std::fprintf(stderr, "isopool: %s\n", text.c_str()); }));
  } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): there is no memory to say it
  }
}

void Recovery::settle_lost(PostedCall& call, WorkerProcess& worker, int status,
                           Clock::time_point now) noexcept {
  const Job& job = *call.slice.job;
  const bool is_to_be_killed = scheduler_.interruption_of(job) == Interruption::kill;
  const auto [verdict, items] = blame({
      .state = worker.run_state(),
      .kill_reason = worker.kill_reason,
      .status = status,
      .has_damaged_ring = worker.link.is_damaged(),
      .ticket = call.ticket,
      .done = call.done,
      .left = call.slice.count,
      .is_group = is_group(job),
      .may_retry = call.slice.attempt < terms_of(job).retries && !supervisor_.breakdown() &&
                   !is_to_be_killed && !is_violation(worker, status),
      .is_killed = job.scheduling.ends_cancelled || scheduler_.is_killing_all() ||
                   (is_to_be_killed && worker.is_sandboxed()),
      .has_lost_server = supervisor_.has_lost_server(),
  });
  Slice lost = worker.dispatcher->calls.close(call);
  if (!is_group(job)) scheduler_.give_back(lost.after(items));
  lost.count = items;

  const Clock::time_point start = worker.item.start ? worker.item.start->time + worker.item.load_time : now;
  std::string_view printed;
  if (verdict != Verdict::not_begun && (worker.item.start || verdict != Verdict::cancelled)) {
    worker.item.end_by_death(worker.death.usage, worker.death.peak_at_kill,
                             worker.link.peak_memory_at_crash(), now);
    if (const TaskReport* const report = Collector::close_attempt(lost, worker))
      printed = report->error_output;
  }

  WorkerCounts& counts = scheduler_.worker_counts;
  switch (verdict) {
    case Verdict::not_begun:
      return worker.dispatcher->give_back_refused(lost.as_taken(), worker);
    case Verdict::retried:
      ++counts.crashes;
      ++counts.retries;
      if (is_group(job)) return scheduler_.give_back({lost.job, 0, job.size, lost.attempt + 1, true});
      return scheduler_.give_back({lost.job, lost.first, 1, lost.attempt + 1, true});
    case Verdict::cancelled:
      return scheduler_.settle(lost, Status::cancelled);
    case Verdict::timed_out:
      ++counts.timeouts;
      return scheduler_.settle(lost, Status::failed,
                               timeout_error(lost, worker, start, supervisor_.load_limit(), printed));
    case Verdict::deadlocked:
      ++counts.crashes;
      return scheduler_.settle(lost, Status::failed, stuck_task_error(lost, worker, printed));
    case Verdict::crashed:
      ++counts.crashes;
      return scheduler_.settle(lost, Status::failed, crash_error(lost, worker, status, printed));
    case Verdict::broken:
      return scheduler_.settle(lost, Status::failed, supervisor_.breakdown());
  }
}

/// Finds out who has the calls whose claims were overwritten. The order matters. After the first step nobody
/// can take one. Whoever took one before that names it in the second step, or has moved on, and then its
/// outcomes are read in the third.
void Recovery::audit(Dispatcher& dispatcher) noexcept {
  CallTable& calls = dispatcher.calls;
  calls.inspect_all();
  dispatcher.note_damage();
  // A sandboxed worker could keep changing its run word, and has just been killed anyway.
  if (!scheduler_.is_sandboxed()) {
    dispatcher.workers.for_each([&](WorkerProcess& worker)
                                    ISOPOOL_LOCKS_UNCHECKED { match_damaged_claim(worker); });
  }
  bool has_suspect = false;
  dispatcher.workers.for_each([&](WorkerProcess& worker) ISOPOOL_LOCKS_UNCHECKED {
    collector_.read(worker);
    has_suspect |= worker.kill_reason != KillReason::none;
  });

  // A task fails only once it cannot be running. Each death brings another audit, as does new damage.
  if (calls.needs_audit() || has_suspect) return;
  calls.for_each([&](PostedCall& call) ISOPOOL_LOCKED {
    if (call.owner != Claim::damaged) return;
    const Slice lost = calls.close(call);
    const std::exception_ptr& loss = dispatcher.lane.loss;
    scheduler_.settle(lost, Status::failed, loss ? loss : damage_error(lost, scheduler_.is_sandboxed()));
  });
}

void Recovery::match_damaged_claim(WorkerProcess& worker) noexcept {
  Dispatcher& dispatcher = *worker.dispatcher;
  for (;;) {
    const std::optional<RunState> state = worker.run_state();
    if (!state) return supervisor_.kill(worker, KillReason::damaged);
    PostedCall* named = nullptr;
    dispatcher.calls.for_each([&](PostedCall& call) {
      if (call.owner == Claim::damaged && state->names(call.ticket)) named = &call;
    });
    if (named == nullptr) return;
    if (state->phase() != RunState::Phase::claiming) {
      dispatcher.calls.set_owner(*named, worker.claim());
      return dispatcher.withdraw(*named);  // an interruption may have found nobody to tell
    }
    // Nothing says whether its claim succeeded, so it must not go on.
    if (supervisor_.kill_in(*state, worker, KillReason::damaged)) return;
  }
}

void Recovery::check_for_breakdown(Dispatcher& pool_lane) noexcept {
  if (!supervisor_.breakdown() || scheduler_.breakdown()) return;
  scheduler_.break_down(supervisor_.breakdown());
  empty_queue(pool_lane);
}

void Recovery::empty_queue(Dispatcher& dispatcher) noexcept {
  dispatcher.calls.for_each([&](PostedCall& call) ISOPOOL_LOCKED { dispatcher.try_take_back(call); });
  check(dispatcher);
}

}  // namespace isopool::detail
