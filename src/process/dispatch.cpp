#include <ranges>

#include "core/pacer.hpp"
#include "isopool/detail/wire_call.hpp"
#include "isopool/errors.hpp"
#include "process/process_pool.hpp"

namespace isopool::detail {

void ProcessPool::check_job(const Job& job) {
  const TaskEntry* const task = static_cast<const WireJob&>(job).task;
  if (task == known_task_) return;
  if (!crew_->server().has_code_at(task)) {
    throw UnregisteredTask(
        "task " + task->name() +
        " is in a library that was loaded after the pool was made, so the workers do not have "
        "it; load the library before making the pool or its ForkServer");
  }
  known_task_ = task;
}

void ProcessPool::dispatch(Turn& turn) {
  if (!crew_) return;
  // A submitter that has got this far ahead of the manager collects for it.
  if (postings_->is_window_full()) {
    for (WorkerProcess& worker : crew_->workers()) read_frames(worker, turn);
  }
  while (!backlog_.empty()) {
    const Slice slice = backlog_.peek(max_workers());
    if (!try_post(slice)) break;
    backlog_.pop(slice);
  }
  postings_->commit(!backlog_.empty());
  if (postings_->unclaimed() != 0) wake_workers();

  if (is_drained()) {
    wake_manager_by(at_once);
  } else if (unfinished() != 0 && !breakdown()) {
    wake_manager_by(crew_->next_recruitment());
  }
}

bool ProcessPool::try_post(const Slice& slice) {
  // Enough to keep workers fed for milliseconds. More would be cut before their cost is known.
  constexpr std::size_t slices_a_worker = 16;
  const Job& job = *slice.job;
  const bool is_timed = job.pacer != nullptr && job.pacer->adapts();
  if (is_timed && postings_->open() >= slices_a_worker * static_cast<std::size_t>(max_workers()))
    return false;
  return postings_->try_post(slice, {.announces = is_bounded() || !job.timeout.is_never(),
                                     .is_timed = is_timed,
                                     .is_stopped = interruption_of(job) >= Interruption::stop});
}

void ProcessPool::wake_workers() noexcept {
  // A worker that is awake is either busy with one open posting, or looks at the queue before it sleeps.
  std::size_t wanted = postings_->open() + backlog_.items();
  sleepers_.clear();
  for (WorkerProcess& worker : crew_->workers()) {
    if (worker.fate != Fate::none) continue;
    if (worker.mailbox.is_asleep()) {
      sleepers_.push_back(&worker);
    } else if (worker.is_ready && --wanted == 0) {
      return;
    }
  }
  for (WorkerProcess* const sleeper : sleepers_ | std::views::take(wanted)) sleeper->mailbox.wake();
}

void ProcessPool::withdraw(Job* job, Turn& turn) {
  if (!crew_) return;
  if (job != nullptr && job->size == 1) {
    Posting* const posting = postings_->find(job->ledger.ticket);
    if (posting != nullptr && posting->slice.job == job) withdraw(*posting, turn);
  } else {
    const std::vector<Ticket> affected =
        postings_->select([&](const Posting& posting) { return job == nullptr || posting.slice.job == job; });
    // From the back, or a worker that is set free would start the next one.
    for (const Ticket ticket : affected | std::views::reverse) withdraw(*postings_->find(ticket), turn);
  }
  if (postings_->needs_audit()) audit(turn);  // now, so that the caller learns whether its kill succeeds
}

void ProcessPool::withdraw(Posting& posting, Turn& turn) {
  Job& job = *posting.slice.job;
  const Interruption how = interruption_of(job);
  if (how == Interruption::none || (how == Interruption::cancel && posting.slice.has_begun)) return;
  // A retry that is asked to stop is posted anew, with that wish in its record.
  if (postings_->try_cancel(posting)) return give_back(postings_->close(posting), turn);

  WorkerProcess* const worker = crew_->owner_of(posting.owner);
  if (worker == nullptr) return;
  // A kill comes with no wish: a task that heeded it could return first, as if it had succeeded.
  if (how != Interruption::kill) {
    worker->mailbox.wish(posting.ticket, how == Interruption::cancel ? Wish::return_rest : Wish::stop);
  } else if (kill_task(posting, *worker)) {
    job.ledger.ends_cancelled = true;
  }
}

bool ProcessPool::kill_task(const Posting& posting, WorkerProcess& worker) {
  const RunState all_done(RunState::Phase::finished, posting.ticket, posting.done + posting.slice.count - 1);
  for (;;) {
    const std::optional<RunState> state = worker.run_state();
    if (!state) {
      crew_->kill(worker, Fate::damaged);
      return false;
    }
    if (state == all_done || !state->names(posting.ticket)) return false;
    if (crew_->kill_in(*state, worker, Fate::dismissed)) return true;
  }
}

bool ProcessPool::has_worker(const Job& job) {
  Posting* const posting = postings_->find(job.ledger.ticket);
  if (posting == nullptr || posting->slice.job != &job) return true;  // its outcome is being loaded
  postings_->inspect(*posting);
  if (postings_->needs_audit()) wake_manager_by(at_once);
  return posting->slice.has_begun || posting->owner != Claim::pending;
}

std::size_t ProcessPool::count_running() {
  if (!crew_) return 0;
  postings_->catch_up();
  if (postings_->needs_audit()) wake_manager_by(at_once);
  return postings_->open() - postings_->unclaimed() + loading_;
}

}  // namespace isopool::detail
