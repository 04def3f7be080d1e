#include "process/dispatcher.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "future/out_of_memory.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail {

Dispatcher::Dispatcher(Scheduler& scheduler, Supervisor& supervisor)
    : scheduler_(scheduler), supervisor_(supervisor), workers_(calls_.queue(), scheduler.max_workers()) {}

[[gnu::flatten]] void Dispatcher::dispatch() noexcept {
  while (scheduler_.waiting() != 0) {
    const Slice slice = scheduler_.peek();
    if (const Place place(slice); place < std::exchange(last_place_, place)) {
      make_way_for(place);
      continue;
    }
    if (!try_post(slice)) break;
    scheduler_.take(slice);
  }
  calls_.commit(scheduler_.waiting() != 0);
  if (calls_.unclaimed() == 0) return;
  const bool has_spare_workers = workers_.wake_up_to(calls_.open() + scheduler_.waiting());
  if (has_spare_workers && next_check_ == never) {
    next_check_ = Clock::now() + claim_patience;
    checked_tail_ = calls_.queue().tail();
  }
}

bool Dispatcher::try_post(const Slice& slice) noexcept {
  // Enough to keep workers fed for milliseconds. More would be cut before their cost is known.
  constexpr std::size_t slices_a_worker = 16;
  const Job& job = *slice.job;
  // After a shrink, those that are retiring still hold calls.
  const auto workers = static_cast<std::size_t>(std::max(scheduler_.max_workers(), supervisor_.occupied()));
  if (adapts(job) && calls_.open() >= slices_a_worker * workers) return false;
  if (overtaken_at_) {
    // The queue fills up again only slowly, or each task of a graph would take back and post a full one.
    const std::size_t depth = 2 * workers;
    if (calls_.unclaimed() >= depth + (calls_.queue().tail() - *overtaken_at_) / 2) return false;
  }
  return calls_.try_post(slice, flags_for(job));
}

CallFlags Dispatcher::flags_for(const Job& job) const noexcept {
  if (!job.extras && job.timeout.is_never() && !scheduler_.is_bounded() &&
      scheduler_.interruption_of(job) < Interruption::stop)
    return {};
  if (is_reported(job)) supervisor_.sample_memory_at_kills();
  return {.announces = scheduler_.is_bounded() || deadline_of(job) != never || is_reported(job) ||
                       stream_of(job) != nullptr,
          .has_timeout = !job.timeout.is_never(),
          .is_timed = adapts(job),
          .is_stopped = scheduler_.interruption_of(job) >= Interruption::stop,
          .is_reported = is_reported(job),
          .captures_output = captures_output(job)};
}

void Dispatcher::serve(ActorState& actor) noexcept {
  if (actor.place == 0) return start(actor);
  WorkerProcess* const worker = worker_of(actor);
  if (worker == nullptr || worker->is_retiring) return;
  CallTable& calls = *worker->own_calls;
  if (calls.damaged() != 0) supervisor_.kill(*worker, KillReason::damaged);
  if (scheduler_.is_over(actor)) {
    workers_.wake(*worker);
    return supervisor_.dismiss(*worker, Clock::now());
  }
  while (actor.has_next()) {
    const Slice slice = actor.backlog.peek(1);
    if (!calls.try_post(slice, flags_for(*slice.job))) break;
    scheduler_.take(slice);
  }
  calls.commit(actor.has_next());
  if (calls.unclaimed() != 0 && worker->mailbox.is_asleep()) workers_.wake(*worker);
}

void Dispatcher::start(ActorState& actor) noexcept {
  if (scheduler_.is_over(actor)) return scheduler_.end_actor(actor, actor_lost("it was never constructed"));
  try {
    workers_.reserve_actors(scheduler_.actors().all().size());
    actor.place = supervisor_.add_actor_slot(actor.shared_from_this());
  } catch (const std::bad_alloc&) {
    scheduler_.end_actor(actor, out_of_memory());
  }
}

WorkerProcess* Dispatcher::worker_of(const ActorState& actor) const noexcept {
  return actor.is_listed && actor.place != 0 ? supervisor_.worker_at(static_cast<int>(actor.place)) : nullptr;
}

CallTable& Dispatcher::calls_of(const Job& job) noexcept {
  ActorState* const actor = actor_of(job);
  const WorkerProcess* const worker = actor != nullptr ? worker_of(*actor) : nullptr;
  if (worker == nullptr) return calls_;     // which has none of an actor's
  scheduler_.actors().note_change(*actor);  // whoever asks may find damage
  return *worker->own_calls;
}

WorkerProcess* Dispatcher::owner_of(const PostedCall& call) const noexcept {
  const ActorState* const actor = actor_of(*call.slice.job);
  if (actor == nullptr) return supervisor_.owner_of(call.owner);
  return call.owner > Claim::pending ? worker_of(*actor) : nullptr;
}

std::size_t Dispatcher::count_taken() noexcept {
  const auto count = [](CallTable& calls) {
    calls.catch_up();
    return calls.open() - calls.unclaimed();
  };
  std::size_t taken = count(calls_);
  for (WorkerProcess* const worker : workers_.list()) {
    if (!worker->actor) continue;
    taken += count(*worker->own_calls);
    scheduler_.actors().note_change(*worker->actor);
  }
  return taken;
}

void Dispatcher::send_flow(const Job* job) noexcept {
  for_each_call_of(job, [&](const PostedCall& call) ISOPOOL_LOCKED {
    // One that has not been seen to start gets it when it is.
    WorkerProcess* const worker = owner_of(call);
    if (worker == nullptr || stream_of(*call.slice.job) == nullptr || !worker->item.start ||
        worker->timed_state != RunState(RunState::Phase::running, call.ticket)) {
      return;
    }
    worker->mailbox.set_flow(call.ticket, scheduler_.flow_of(*call.slice.job));
  });
}

[[gnu::noinline]] void Dispatcher::make_way_for(Place place) noexcept {
  CallQueueWriter& queue = calls_.queue();
  for (Ticket ticket = queue.tail(); ticket-- != queue.oldest();) {
    PostedCall* const call = calls_.find(ticket);
    if (call == nullptr) continue;
    if (Place(call->slice) < place || !try_take_back(*call)) break;
    overtaken_at_ = queue.tail();
  }
  calls_.catch_up();
}

void Dispatcher::check_claims(Clock::time_point now) noexcept {
  if (now < next_check_) return;
  next_check_ = never;
  calls_.catch_up();
  if (calls_.queue().oldest() < checked_tail_) workers_.distrust_awake();
  dispatch();
}

PostedCall* Dispatcher::call_of(const Job& single) noexcept {
  PostedCall* const call = calls_of(single).find(single.ticket);
  return call != nullptr && call->slice.job == &single ? call : nullptr;
}

template <class Visit>
void Dispatcher::for_each_call_of(const Job* job, Visit visit) noexcept {
  if (job != nullptr && job->size == 1) {
    if (PostedCall* const call = call_of(*job)) visit(*call);
    return;
  }
  // From the back, or a worker that is set free would start the next one.
  calls_.for_each_newest_first([&](PostedCall& call) ISOPOOL_LOCKED {
    if (job == nullptr || call.slice.job == job) visit(call);
  });
  if (job != nullptr || !supervisor_.has_actors()) return;
  for (WorkerProcess& worker : supervisor_.workers()) {
    if (worker.own_calls) worker.own_calls->for_each_newest_first(visit);
  }
}

void Dispatcher::take_back(const Job& job) noexcept {
  for_each_call_of(&job, [&](PostedCall& call) ISOPOOL_LOCKED { try_take_back(call); });
}

void Dispatcher::withdraw(Job* job) noexcept {
  for_each_call_of(job, [&](PostedCall& call) ISOPOOL_LOCKED { withdraw(call); });
}

void Dispatcher::withdraw(PostedCall& call) noexcept {
  Job& job = *call.slice.job;
  const Interruption how = scheduler_.interruption_of(job);
  if (how == Interruption::none || (how == Interruption::cancel && call.slice.has_begun)) return;
  // A retry that is asked to stop is posted anew, with that request in its record.
  if (try_take_back(call)) return;

  WorkerProcess* const worker = owner_of(call);
  if (worker == nullptr) return;
  // A kill comes with no request to stop: a task that heeded it could return first, as if it had succeeded.
  if (how != Interruption::kill) {
    worker->mailbox.request_stop(call.ticket,
                                 how == Interruption::cancel ? StopRequest::return_rest : StopRequest::stop);
  } else if (kill_task(call, *worker)) {
    scheduler_.note_kill(job);
  }
}

bool Dispatcher::try_take_back(PostedCall& call) noexcept {
  CallTable& calls = calls_of(*call.slice.job);
  if (!calls.try_cancel(call)) return false;
  scheduler_.give_back(calls.close(call));
  return true;
}

bool Dispatcher::kill_task(const PostedCall& call, WorkerProcess& worker) noexcept {
  for (;;) {
    const std::optional<RunState> state = worker.run_state();
    if (!state) {
      supervisor_.kill(worker, KillReason::damaged);
      return false;
    }
    if (state->phase() == RunState::Phase::completed || !state->names(call.ticket)) return false;
    if (supervisor_.kill_in(*state, worker, KillReason::cancelled)) return true;
  }
}

bool Dispatcher::has_started(const Job& job) noexcept {
  PostedCall* const call = call_of(job);
  if (call == nullptr) return true;  // its outcome is being loaded
  calls_of(job).inspect(*call);
  return call->slice.has_begun || call->owner != Claim::pending;
}

}  // namespace isopool::detail
