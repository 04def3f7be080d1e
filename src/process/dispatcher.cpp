#include "process/dispatcher.hpp"

#include <algorithm>
#include <utility>

#include "process/crash_report.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail {

Dispatcher::Dispatcher(Scheduler& scheduler, Supervisor& supervisor, ActiveWorkers& active, Lane& own_lane)
    : lane(own_lane),
      calls(lane.is_dedicated() || scheduler.is_sandboxed() ? CallTable::window_of_one_worker
                                                            : CallTable::window_of_pool,
            scheduler.is_sandboxed()),
      scheduler_(scheduler),
      supervisor_(supervisor),
      active_(active) {}

void Dispatcher::add_worker(WorkerProcess& worker) noexcept {
  active_.add(worker, workers);
  if (lane.is_dedicated()) lane.workers = this;
  scheduler_.note_change(lane);
}

void Dispatcher::note_death(const WorkerProcess& worker, int status) noexcept {
  if (lane.is_dedicated()) scheduler_.end_lane(lane, loss_error(worker, status, lane.is_set_up));
}

void Dispatcher::note_damage() noexcept {
  if (has_one_worker())
    workers.for_each([&](WorkerProcess& worker) { supervisor_.kill(worker, KillReason::damaged); });
}

[[gnu::flatten]] void Dispatcher::dispatch() noexcept {
  while (lane.startable() != 0) {
    const Slice slice = lane.backlog.peek(scheduler_.max_workers());
    if (const StartOrder order(slice); order < std::exchange(last_posted_, order)) {
      make_way_for(order);
      continue;
    }
    if (!try_post(slice)) break;
    lane.backlog.pop(slice);
  }
  commit_and_wake();
  if (!lane.is_dedicated()) return;
  follow_first_call();
  if (!lane.is_closing()) return;
  while (!workers.sleeping.empty()) active_.wake(workers.sleeping.front());
  for (WorkerProcess& worker : workers.active) supervisor_.dismiss(worker, Clock::now());
}

void Dispatcher::follow_first_call() noexcept {
  if (scheduler_.is_sandboxed())
    workers.for_each([](WorkerProcess& worker) ISOPOOL_LOCKS_UNCHECKED { worker.monitor->follow(); });
}

[[gnu::flatten]] bool Dispatcher::try_start(Job& job) noexcept {
  if (last_posted_.negated_priority > 0) return false;  // it overtakes some
  if (lane.backlog.items() != 0) {
    // The queue is full and every worker has work, so there is nothing to do before the next result.
    if (std::cmp_less(calls.open(), scheduler_.max_workers())) return false;
    lane.backlog.push(job);
    return true;
  }
  if (!try_post({&job, 0, 1})) return false;
  job.scheduling.handed_out = 1;
  last_posted_ = StartOrder(job, 1);
  commit_and_wake();
  if (supervisor_.has_dormant_slots() || calls.needs_audit()) scheduler_.note_change(lane);
  return true;
}

void Dispatcher::commit_and_wake() noexcept {
  const std::size_t waiting = lane.startable();
  calls.commit(waiting != 0);
  if (calls.unclaimed() == 0) return;
  const bool has_idle_workers = active_.wake_up_to(workers, calls.open() + waiting);
  if (active_.take_earlier_look()) scheduler_.note_change(lane);  // so that the manager's alarm is set
  if (has_idle_workers && next_check_ == never) [[unlikely]] {
    next_check_ = Clock::now() + claim_patience;
    checked_tail_ = calls.queue().tail();
    scheduler_.note_change(lane);
  }
}

bool Dispatcher::try_post(const Slice& slice) noexcept {
  // Enough to keep workers fed for milliseconds. More would be cut before their cost is known.
  constexpr std::size_t slices_a_worker = 16;
  const Job& job = *slice.job;
  // After a shrink, those that are retiring still hold calls.
  const auto width = [&] {
    return std::max(static_cast<std::size_t>(scheduler_.max_workers()), workers.size);
  };
  if (adapts(job) && calls.open() >= slices_a_worker * width()) return false;
  // The queue fills up again only slowly, or each task of a graph would take back and post a full one.
  if (overtaken_at_ && calls.unclaimed() >= 2 * width() + (calls.queue().tail() - *overtaken_at_) / 2)
    return false;
  return calls.try_post(slice, flags_for(job));
}

inline std::uint16_t Dispatcher::flags_for(const Job& job) const noexcept {
  std::uint16_t flags = scheduler_.is_bounded() ? CallHeader::announces : 0;
  if (scheduler_.interruption_of(job) >= Interruption::stop) flags |= CallHeader::is_stopped;
  if (!job.extras) return flags;
  const TaskTerms& terms = job.extras->terms;
  if (terms.is_reported) supervisor_.sample_memory_at_kills();
  if (terms.deadline != never || terms.is_reported || job.extras->stream) flags |= CallHeader::announces;
  if (adapts(job)) flags |= CallHeader::reports_cost;
  return flags;
}

[[gnu::noinline]] void Dispatcher::make_way_for(StartOrder order) noexcept {
  CallQueueWriter& queue = calls.queue();
  for (Ticket ticket = queue.tail(); ticket-- != queue.oldest();) {
    PostedCall* const call = calls.find(ticket);
    if (call == nullptr) continue;
    if (StartOrder(call->slice) < order || !try_take_back(*call)) break;
    overtaken_at_ = queue.tail();
  }
  calls.catch_up();
}

void Dispatcher::check_claims(Clock::time_point now) noexcept {
  if (now < next_check_) return;
  next_check_ = never;
  calls.catch_up();
  // A call has waited although enough workers are awake, so one of those may be stopped.
  if (calls.queue().oldest() < checked_tail_) {
    for (WorkerProcess& worker : workers.active) worker.may_be_stopped = true;
  }
  scheduler_.note_change(lane);
}

std::size_t Dispatcher::count_taken() noexcept {
  calls.catch_up();
  if (calls.needs_audit()) scheduler_.note_change(lane);
  return calls.open() - calls.unclaimed();
}

WorkerProcess* Dispatcher::owner_of(const PostedCall& call) noexcept {
  for (auto* const list : {&workers.active, &workers.sleeping}) {
    const auto found = std::ranges::find(*list, call.owner, &WorkerProcess::claim);
    if (found != list->end()) return &*found;
  }
  return nullptr;
}

PostedCall* Dispatcher::call_of(const Job& single) noexcept {
  PostedCall* const call = calls.find(single.scheduling.ticket);
  return call != nullptr && call->slice.job == &single ? call : nullptr;
}

bool Dispatcher::has_started(const Job& job) noexcept {
  PostedCall* const call = call_of(job);
  if (call == nullptr) return true;  // its outcome is being loaded
  calls.inspect(*call);
  if (calls.needs_audit()) scheduler_.note_change(lane);
  return call->slice.has_begun || call->owner != Claim::pending;
}

void Dispatcher::send_flow(const Job& job) noexcept {
  if (const PostedCall* const call = call_of(job)) send_flow(*call);
}

// A stream that has not been seen to start gets its flow when it is.
void Dispatcher::send_flow(const PostedCall& call) noexcept {
  WorkerProcess* const worker = owner_of(call);
  if (worker != nullptr && worker->item.start &&
      worker->timed_state == RunState(RunState::Phase::running, call.ticket))
    worker->link.set_flow(call.ticket, scheduler_.flow_of(*call.slice.job));
}

// Calls are withdrawn from the newest to the oldest, or a worker that is set free would start the next one.
void Dispatcher::update_all() noexcept {
  calls.for_each_newest_first([&](PostedCall& call) ISOPOOL_LOCKED {
    // A kill comes with no warning: a task that heeded one could return first, as if it had succeeded.
    if (stream_of(*call.slice.job) != nullptr && !scheduler_.is_killing_all()) send_flow(call);
    withdraw(call);
  });
  scheduler_.note_change(lane);
}

void Dispatcher::withdraw(Job& job) noexcept {
  if (is_batch(job)) {
    calls.for_each_newest_first([&](PostedCall& call) ISOPOOL_LOCKED {
      if (call.slice.job == &job) withdraw(call);
    });
  } else if (PostedCall* const call = call_of(job)) {
    withdraw(*call);
  }
}

void Dispatcher::withdraw(PostedCall& call) noexcept {
  Job& job = *call.slice.job;
  const Interruption how = scheduler_.interruption_of(job);
  const bool is_interrupted = how > (call.slice.has_begun ? Interruption::cancel : Interruption::none);
  // A retry that is asked to stop is posted anew, with that request in its record.
  const bool is_late = has_passed(terms_of(job).deadline);
  if (!is_interrupted && !is_late) return;
  const bool may_be_running =
      scheduler_.is_sandboxed() && &call == calls.first_open() && (is_late || how == Interruption::kill);
  if (try_take_back(call)) {
    // A sandboxed worker can hide that it has taken a call. It gets no more, and so is soon dismissed.
    if (may_be_running) workers.for_each([](WorkerProcess& worker) { worker.share.tasks_left = 0; });
    return;
  }

  WorkerProcess* const worker = owner_of(call);
  if (worker == nullptr) return;
  // A sandboxed worker may have claimed a call that it is not going to start.
  if (is_late && worker->is_sandboxed()) worker->monitor->demand_end(call.ticket, KillReason::task_timeout);
  if (!is_interrupted) return;
  if (how != Interruption::kill) {
    worker->link.request_stop(call.ticket,
                              how == Interruption::cancel ? StopRequest::return_rest : StopRequest::stop);
  } else if (kill_task(call, *worker)) {
    Scheduler::note_kill(job);
  }
}

bool Dispatcher::try_take_back(PostedCall& call) noexcept {
  if (!calls.try_cancel(call)) return false;
  scheduler_.give_back(calls.close(call));
  follow_first_call();
  return true;
}

void Dispatcher::take_back_beyond(std::size_t kept) noexcept {
  CallQueueWriter& queue = calls.queue();
  for (Ticket ticket = queue.tail();
       calls.open() > kept && calls.unclaimed() != 0 && ticket-- != queue.oldest();) {
    PostedCall* const call = calls.find(ticket);
    if (call != nullptr && (kept == 0 || call != calls.first_open())) try_take_back(*call);
  }
}

void Dispatcher::take_back_refused(const WorkerProcess& worker) noexcept {
  take_back_beyond(1);
  if (PostedCall* const first = calls.first_open(); first != nullptr && calls.try_cancel(*first))
    give_back_refused(calls.close(*first), worker);
}

void Dispatcher::give_back_refused(Slice items, const WorkerProcess& worker) noexcept {
  if (!worker.is_sandboxed()) return scheduler_.give_back(items);
  // Each worker may honestly refuse it once, as when all reach their idle_timeout together.
  const int most = 4 + scheduler_.max_workers();
  if (items.refusals < most) {
    // Its timeout starts again on the next worker, so a refusal that has used some of that is its last.
    items.refusals =
        static_cast<std::uint16_t>(worker.monitor->is_late_to_start() ? most : items.refusals + 1);
    return scheduler_.give_back(items);
  }
  if (!is_group(*items.job)) scheduler_.give_back(items.after(1));
  items.count = 1;
  ++scheduler_.worker_counts.crashes;
  scheduler_.settle(items, Status::failed, refusal_error(items));
}

bool Dispatcher::kill_task(const PostedCall& call, WorkerProcess& worker) noexcept {
  // A worker that is not sandboxed soon stays in one state, or leaves the call.
  constexpr int tries_in_sandbox = 4;
  for (int tries = 0; !worker.is_sandboxed() || tries != tries_in_sandbox; ++tries) {
    const std::optional<RunState> state = worker.run_state();
    if (!state) supervisor_.kill(worker, KillReason::damaged);
    if (!state || state->phase() == RunState::Phase::completed || !state->names(call.ticket)) break;
    if (supervisor_.kill_in(*state, worker, KillReason::cancelled)) return true;
  }
  if (worker.is_sandboxed()) worker.monitor->demand_end(call.ticket, KillReason::cancelled);
  return false;
}

}  // namespace isopool::detail
