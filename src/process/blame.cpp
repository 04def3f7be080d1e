#include <algorithm>

#include "isopool/detail/wire_call.hpp"
#include "process/crash_report.hpp"
#include "process/process_pool.hpp"

namespace isopool::detail {

using Phase = RunState::Phase;

void ProcessPool::bury(const Crew::Death& death, Turn& turn) {
  WorkerProcess& worker = *death.worker;
  read_frames(worker, turn);  // what it published stands
  check_crew(turn);
  postings_->catch_up();
  if (postings_->needs_audit()) audit(turn);  // while its run word can still be asked

  const auto is_its_own = [&](const Posting& posting) { return posting.owner == worker.claim(); };
  for (const Ticket ticket : postings_->select(is_its_own)) blame(*postings_->find(ticket), death, turn);
  if (!worker.holds.empty()) post_to_loader([last = std::move(worker.holds)] {}, turn);
  crew_->remove(death);

  if (postings_->damaged() != 0) audit(turn);
  check_crew(turn);
  dispatch(turn);
}

void ProcessPool::blame(Posting& posting, const Crew::Death& death, Turn& turn) {
  const WorkerProcess& worker = *death.worker;
  const std::optional<RunState> state = worker.run_state();
  const bool is_between_items =
      state == RunState(Phase::claiming, posting.ticket) ||
      (posting.done != 0 && state == RunState(Phase::finished, posting.ticket, posting.done - 1));
  Slice lost = postings_->close(posting);
  auto& job = static_cast<WireJob&>(*lost.job);
  const bool was_killed = interruption_of(job) == Interruption::kill;

  // A kill that came after a timeout or damage has told its caller that it failed.
  if (worker.fate != Fate::none && (job.ledger.ends_cancelled || is_killing_all())) {
    return settle(lost, Status::cancelled, nullptr, turn);
  }
  if (is_between_items && !worker.has_damaged_ring) {
    lost.has_begun |= job.pacer == nullptr;  // running() may have said so
    return give_back(lost, turn);
  }
  // Behind a damaged frame, any of the items may have run.
  if (!worker.has_damaged_ring) {
    give_back(lost.after(1), turn);
    lost.count = 1;
  }

  if (crew_->has_lost_server()) return settle(lost, Status::failed, breakdown(), turn);
  if (worker.fate == Fate::timed_out) {
    ++counts_.timeouts;
    return settle(lost, Status::failed, timeout_error(job), turn);
  }
  ++counts_.crashes;
  if (lost.count == 1 && lost.attempt < job.retries && !was_killed && !breakdown()) {
    ++counts_.retries;
    return give_back({&job, lost.first, 1, lost.attempt + 1, true}, turn);
  }
  settle(lost, Status::failed, crash_error(job, worker, death.status), turn);
}

void ProcessPool::enforce_timeout(WorkerProcess& worker) {
  worker.deadline = never;
  const Posting* const posting = postings_->find(worker.timed_ticket);
  if (posting == nullptr) return;
  // If the swap fails, the item has just finished.
  crew_->kill_in(RunState(Phase::running, posting->ticket, posting->done), worker, Fate::timed_out);
  if (!worker.run_state()) crew_->kill(worker, Fate::damaged);
}

/// Finds out who has the postings whose claims were overwritten. The order matters. After the first step
/// nobody can take one. Whoever took one before that names it in the second step, or has moved on, and then
/// its outcomes are read in the third.
void ProcessPool::audit(Turn& turn) {
  const auto is_damaged = [](const Posting& posting) { return posting.owner == Claim::damaged; };
  postings_->inspect_all();
  const std::vector<Ticket> damaged = postings_->select(is_damaged);
  for (WorkerProcess& worker : crew_->workers()) match_damaged_claim(worker, damaged, turn);
  for (WorkerProcess& worker : crew_->workers()) read_frames(worker, turn);

  // A task fails only once it cannot be running. Each death brings another audit.
  const auto is_suspect = [](const WorkerProcess& worker) { return worker.fate != Fate::none; };
  if (std::ranges::none_of(crew_->workers(), is_suspect)) {
    for (const Ticket ticket : damaged) {
      Posting* const posting = postings_->find(ticket);
      if (posting == nullptr || !is_damaged(*posting)) continue;
      const Slice lost = postings_->close(*posting);
      settle(lost, Status::failed, damage_error(static_cast<WireJob&>(*lost.job)), turn);
    }
  }
  dispatch(turn);
}

void ProcessPool::match_damaged_claim(WorkerProcess& worker, const std::vector<Ticket>& damaged, Turn& turn) {
  for (;;) {
    const std::optional<RunState> state = worker.run_state();
    if (!state) return crew_->kill(worker, Fate::damaged);
    const auto named = std::ranges::find_if(damaged, [&](Ticket ticket) { return state->names(ticket); });
    if (named == damaged.end()) return;
    if (state->phase() != Phase::claiming) {
      Posting& posting = *postings_->find(*named);
      postings_->set_owner(posting, worker.claim());
      return withdraw(posting, turn);  // an interruption may have found nobody to tell
    }
    // Nothing says whether its claim succeeded, so it must not go on.
    if (crew_->kill_in(*state, worker, Fate::damaged)) return;
  }
}

/// Fails all that waits, once workers cannot be had.
void ProcessPool::check_crew(Turn& turn) {
  if (!crew_->breakdown() || breakdown()) return;
  break_down(*crew_->breakdown(), turn);
  for (const Ticket ticket :
       postings_->select([](const Posting& posting) { return posting.owner == Claim::pending; })) {
    if (Posting& posting = *postings_->find(ticket); postings_->try_cancel(posting)) {
      give_back(postings_->close(posting), turn);
    }
  }
}

}  // namespace isopool::detail
