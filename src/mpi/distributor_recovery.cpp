// What the Distributor does about the slices of a rank that is lost, or that is silent past their time.
#include <algorithm>
#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "future/out_of_memory.hpp"
#include "isopool/detail/schedule/wire_job.hpp"
#include "isopool/errors.hpp"
#include "mpi/distributor.hpp"

namespace isopool::detail::mpi {
namespace {

std::string task_name_of(const Job& job) {
  const bool is_named = job.extras && job.extras->named_task != nullptr;
  return (is_named ? job.extras->named_task : static_cast<const WireJob&>(job).task)->name();
}

/// Calls `visit(items)` for each range of a slice that has no outcome.
template <class Visit>
void for_each_open(const Slice& slice, const OpenItems& open, Visit visit) ISOPOOL_LOCKED {
  open.for_each_range([&](ItemIndex first, ItemIndex count) ISOPOOL_LOCKS_UNCHECKED {
    visit(Slice{slice.job, slice.first + first, count, slice.attempt});
  });
}

/// A group counts as one task.
ItemIndex count_tasks(const Slice& items) noexcept { return is_group(*items.job) ? 1 : items.count; }

}  // namespace

void Distributor::retry(const Slice& items) noexcept {
  Job& job = *items.job;
  scheduler_.worker_counts.retries += count_tasks(items);
  job.scheduling.ticket = given_back;
  if (is_group(job)) return scheduler_.give_back({&job, 0, job.size, items.attempt + 1, true});
  // The backlog can say only of a lone item that it has begun.
  scheduler_.give_back({&job, items.first, items.count, items.attempt + 1, items.count == 1});
}

void Distributor::lose(const RankLoss& loss) {
  Rank& rank = ranks_[loss.rank];
  const bool had_spare = spare_ != 0 && rank_for_spares() == loss.rank;
  rank.is_lost = true;
  rank.workers = {};
  rank.lookahead.reset();
  if (had_spare) ranks_[rank_for_spares()].commands.add(command::Spare{spare_});
  std::erase_if(open_questions_, [&](const auto& question)
                                     ISOPOOL_LOCKED { return &holder_of(question.second.slice) == &rank; });

  // These come first, so that whoever sees a call fail finds its actor lost.
  for (const auto& [id, remote] : lanes_) {
    if (remote.rank == loss.rank) scheduler_.lose_lane(*remote.lane, actor_lost(loss.text.c_str()));
  }
  for (const SentSlices* const slices : {&rank.held, &rank.dedicated}) {
    while (!slices->empty()) settle_lost(forget(slices->begin()->first), loss);
  }
  scheduler_.note_start();
}

/// Nothing says how far the rank had got, so every item that it held may have run.
void Distributor::settle_lost(const SentSlice& held, const RankLoss& loss) {
  Job& job = *held.slice.job;
  const bool is_killed = scheduler_.interruption_of(job) == Interruption::kill;
  if (is_killed) Scheduler::note_kill(job);
  const bool may_retry = held.slice.attempt < terms_of(job).retries && !scheduler_.lane_of(job).loss;
  const auto error = [&] {
    const std::string name = task_name_of(job);
    return RankLost("task " + name + " may or may not have run: " + loss.text, static_cast<int>(loss.rank),
                    name);
  };
  for_each_open(held.slice, held.open, [&](const Slice& items) ISOPOOL_LOCKED {
    for (ItemIndex item = items.first; terms_of(job).is_reported && item != items.end(); ++item) {
      if (TaskReport* const report = open_report(job, item)) ++report->attempts;
    }
    if (is_killed) return scheduler_.settle(items, Status::cancelled);
    scheduler_.worker_counts.crashes += count_tasks(items);
    may_retry ? retry(items) : scheduler_.settle(items, Status::failed, make_error(error));
  });
}

bool Distributor::abandon_overdue(Clock::time_point now) {
  bool has_abandoned = false;
  for (Rank& rank : ranks_) {
    if (rank.next_overdue <= now) has_abandoned |= abandon_overdue(rank, now);
  }
  return has_abandoned;
}

bool Distributor::abandon_overdue(Rank& rank, Clock::time_point now) {
  Deadline next = never;
  std::optional<SliceId> late;  // any one
  const auto note_limit = [&](SliceId id, Deadline limit) {
    limit <= now ? void(late = id) : void(next = std::min(next, limit));
  };
  std::vector<SliceId> overdue;
  for (const SentSlices* const slices : {&rank.held, &rank.dedicated}) {
    for (const auto& [id, held] : *slices) {
      const Job& job = *held.slice.job;
      // A map's timeout ends a slice only once its reader has acted on it, which it does batch by batch. The
      // rank is asked before that, so that the waits for several ranks overlap.
      const bool is_interrupted = scheduler_.interruption_of(job) != Interruption::none;
      note_limit(id, time_limit_of(job));
      note_limit(id, terms_of(job).deadline);
      if ((is_interrupted ? time_limit_of(job) : terms_of(job).deadline) <= now) overdue.push_back(id);
    }
  }
  for (const auto& [id, question] : open_questions_) {
    if (&holder_of(question.slice) == &rank) note_limit(question.slice, question.limit);
  }
  if (late && !rank.asked) ask(*late, Interruption::none, now);
  if (const Deadline due = late ? rank.asked.value_or(now) + patience_when_overdue : never; now < due) {
    rank.next_overdue = std::min(next, due);
    return false;
  }
  // From the newest, or a worker that is set free would start the next one.
  for (const SliceId id : overdue | std::views::reverse) abandon(id, now);
  rank.next_overdue = next;
  return 0 != std::erase_if(open_questions_, [&](const auto& entry) ISOPOOL_LOCKED {
           const auto& [slice, limit] = entry.second;
           return &holder_of(slice) == &rank && (limit <= now || rank.abandoned.contains(slice));
         });
}

void Distributor::note_busy(std::size_t rank, Clock::time_point now) noexcept {
  if (ranks_[rank].asked) ranks_[rank].asked = now;
}

void Distributor::abandon(SliceId id, Clock::time_point now) {
  Rank& rank = holder_of(id);
  // If the rank comes back, nothing is to go on that its future calls ended.
  ask(id, Interruption::kill, now);
  SentSlice held = forget(id);
  Job& job = *held.slice.job;
  const bool takes_worker = !scheduler_.lane_of(job).is_dedicated();
  rank.abandoned_load += takes_worker ? 1 : 0;
  rank.lookahead.reset();

  const bool is_late = terms_of(job).deadline <= now && scheduler_.interruption_of(job) != Interruption::kill;
  const auto error = [&] {
    return TaskTimeout("task " + task_name_of(job) + " was not done by its deadline, and " + rank.location +
                       " does not answer");
  };
  for_each_open(held.slice, held.open, [&](const Slice& items) ISOPOOL_LOCKED {
    if (!is_late) return scheduler_.settle(items, Status::cancelled);
    scheduler_.worker_counts.timeouts += count_tasks(items);
    scheduler_.settle(items, Status::failed, make_error(error));
  });
  rank.abandoned.emplace(id, AbandonedSlice{std::move(held.open), is_group(job), takes_worker});
}

}  // namespace isopool::detail::mpi
