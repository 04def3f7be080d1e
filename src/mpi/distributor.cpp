#include "mpi/distributor.hpp"

#include <algorithm>
#include <chrono>
#include <ranges>

#include "future/out_of_memory.hpp"
#include "isopool/detail/schedule/wire_job.hpp"
#include "isopool/errors.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail::mpi {
namespace {

/// Returns the time after which nobody wants to wait for a job's slices.
Deadline time_limit_of(const Job& job) noexcept {
  return job.extras ? std::min(job.extras->terms.deadline, job.extras->map_deadline) : never;
}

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

Distributor::Distributor(Scheduler& scheduler, PoolId pool, std::vector<std::string> ranks)
    : scheduler_(scheduler) {
  for (std::string& location : ranks)
    ranks_.push_back({std::move(location), CommandWriter(pool, scheduler.is_sandboxed())});
}

/// One slice to each rank in turn, so that tasks start nearly in order.
template <class HasRoom>
void Distributor::send_in_turn(Clock::time_point now, HasRoom has_room) {
  const Backlog& backlog = scheduler_.pool_lane().backlog;
  for (std::size_t refusals = 0; backlog.items() != 0 && refusals != ranks_.size();) {
    const std::size_t number = std::exchange(next_rank_, (next_rank_ + 1) % ranks_.size());
    Rank& rank = ranks_[number];
    Slice slice = backlog.peek(scheduler_.max_workers());
    // No item is weightless on a rank, which keeps room for each one's result.
    if (adapts(*slice.job) && !is_group(*slice.job))
      slice.count = std::min(slice.count, ChunkSizer::largest_adaptive);
    if (!has_room(rank, slice)) {
      ++refusals;
      continue;
    }
    refusals = 0;
    send(number, slice, now);
    latest_sent_ = std::max(latest_sent_, StartOrder(slice));
  }
}

void Distributor::send(std::size_t number, const Slice& slice, Clock::time_point now) {
  Rank& rank = ranks_[number];
  Job& job = *slice.job;
  Lane& lane = scheduler_.lane_of(job);
  lane.backlog.pop(slice);
  const SliceId id = job.scheduling.ticket = ++slices_sent_ * ranks_.size() + number;
  auto& held = lane.is_dedicated() ? rank.dedicated : rank.held;
  held.emplace_hint(held.end(), id, SentSlice{slice, OpenItems(slice.count), now, slice.has_begun});
  rank.next_overdue = std::min(rank.next_overdue, time_limit_of(job));
  rank.commands.add_run(id, slice, scheduler_.interruption_of(job), rank.clock,
                        stream_of(job) != nullptr ? std::optional(scheduler_.flow_of(job)) : std::nullopt);
  scheduler_.note_start();
}

void Distributor::note_change(Lane& lane) {
  if (!lane.is_dedicated()) {
    if (std::exchange(spare_, lane.spare) != lane.spare)
      ranks_[rank_for_spares()].commands.add(command::Spare{spare_});
    return;
  }
  if (!std::exchange(lane.is_started, true)) {
    const auto emptiest = std::ranges::min_element(
        ranks_, {}, [](const Rank& rank) { return std::pair(rank.is_lost, rank.lanes); });
    ++emptiest->lanes;
    lanes_[lane.serial] = {lane.shared_from_this(), static_cast<std::size_t>(emptiest - ranks_.begin())};
  }
  changed_lanes_.insert(lane.serial);
}

void Distributor::serve(RemoteLane& remote, Clock::time_point now) {
  constexpr std::size_t most_held = 256;
  Lane& lane = *remote.lane;
  Rank& rank = ranks_[remote.rank];
  for (; lane.startable() != 0 && remote.held != most_held; ++remote.held) {
    const Slice slice = lane.backlog.peek(1);
    if (remote.held * rank.commands.bytes_to_send(slice) > Lookahead::most_bytes) break;
    send(remote.rank, slice, now);
  }
  if (!lane.is_closing()) return;
  rank.commands.add(command::EndLane{lane.serial});
  --rank.lanes;
  scheduler_.end_lane(lane, actor_lost("it has ended"));
  lanes_.erase(LaneId{lane.serial});
}

template <class Visit>
void Distributor::for_each_held(Visit visit) {
  for (const Rank& rank : ranks_) {
    for (const auto* const slices : {&rank.held, &rank.dedicated}) {
      for (const auto& [id, held] : *slices | std::views::reverse) visit(id, *held.slice.job);
    }
  }
}

void Distributor::send_flow(const Job& job) {
  const SliceId id = job.scheduling.ticket;
  if (stream_of(job) != nullptr && find(id) != nullptr)
    holder_of(id).commands.add(command::RaiseFlow{id, scheduler_.flow_of(job)});
}

void Distributor::distribute(Clock::time_point now) {
  for (const LaneId id : std::exchange(changed_lanes_, {})) serve(lanes_.at(id), now);
  send_in_turn(now, [](const Rank& rank, const Slice& /*slice*/) { return rank.has_idle_worker(); });
  if (const Backlog& backlog = scheduler_.pool_lane().backlog; backlog.items() != 0) {
    // It has a higher priority, or has waited for its arguments.
    const Job& next = *backlog.peek(scheduler_.max_workers()).job;
    if (const StartOrder order(next, next.size); next.scheduling.ticket == 0 && order < latest_sent_)
      recall_later_than(latest_sent_ = order);
  }
  send_in_turn(now, [&](const Rank& rank, const Slice& slice) {
    const std::size_t ahead = rank.load() - rank.workers.ready + 1;  // none is idle by now
    // A retry cannot be taken back, so it waits here for an idle worker.
    return !slice.has_begun && ahead <= rank.lookahead.slices(now) &&
           ahead * rank.commands.bytes_to_send(slice) <= Lookahead::most_bytes;
  });
  recall_stranded(now);

  constexpr std::chrono::milliseconds sweep_interval{20};
  if (now < next_array_sweep_) return;
  next_array_sweep_ = now + sweep_interval;
  for (Rank& rank : ranks_) rank.commands.free_unused_arrays();
}

/// What was sent ahead may have ended up behind a long task. It is taken back soon if a worker elsewhere has
/// nothing to do, and in any case before later tasks have overtaken it for long.
void Distributor::recall_stranded(Clock::time_point now) {
  using namespace std::chrono_literals;
  const bool is_wanted_elsewhere = std::ranges::any_of(ranks_, &Rank::has_idle_worker);
  const Clock::duration patience = scheduler_.breakdown() ? 0ms : is_wanted_elsewhere ? 2ms : 1000ms;

  for (Rank& rank : ranks_) {
    if (rank.has_idle_worker()) continue;
    const bool is_crowded = rank.load() > rank.workers.ready;
    for (auto& [id, held] : rank.held) {
      if (now - held.sent < patience) break;
      const bool can_be_split = held.open.has_several() && adapts(*held.slice.job);
      if ((is_crowded || can_be_split) && !std::exchange(held.is_recalled, true))
        ask(id, Interruption::cancel);
    }
  }
}

void Distributor::recall_later_than(StartOrder order) {
  if (std::ranges::any_of(ranks_, &Rank::has_idle_worker)) return;
  for (Rank& rank : ranks_) {
    if (rank.load() <= rank.workers.ready) continue;
    for (auto& [id, held] : rank.held) {
      if (order < StartOrder(held.slice) && !std::exchange(held.is_recalled, true))
        ask(id, Interruption::cancel);
    }
  }
}

std::size_t Distributor::count_running(const Lane& lane) const noexcept {
  if (const auto remote = lanes_.find(lane.serial); lane.is_dedicated())
    return remote != lanes_.end() ? std::min<std::size_t>(remote->second.held, 1) : 0;
  std::size_t running = 0;
  for (const Rank& rank : ranks_) running += std::min(rank.held.size(), rank.workers.ready);
  return running;
}

std::size_t Distributor::count_workers() const noexcept {
  std::size_t workers =
      ranks_[rank_for_spares()].workers.spare != spare_ ? 1 : 0;  // the command is on its way
  for (const Rank& rank : ranks_) workers += rank.workers.capacity;
  return workers;
}

Distributor::SentSlice* Distributor::find(SliceId slice) noexcept {
  for (auto* const held : {&holder_of(slice).held, &holder_of(slice).dedicated}) {
    if (const auto found = held->find(slice); found != held->end()) return &found->second;
  }
  return nullptr;
}

Distributor::SentSlice Distributor::forget(SliceId slice) noexcept {
  Rank& rank = holder_of(slice);
  if (auto entry = rank.held.extract(slice)) return std::move(entry.mapped());
  SentSlice held = std::move(rank.dedicated.extract(slice).mapped());
  Lane& lane = scheduler_.lane_of(*held.slice.job);
  --lanes_.at(lane.serial).held;
  scheduler_.note_change(lane);
  return held;
}

std::size_t Distributor::rank_for_spares() const noexcept {
  std::size_t rank = ranks_.size() - 1;
  while (ranks_[rank].is_lost) --rank;  // rank 0 never is
  return rank;
}

void Distributor::ask(SliceId slice, Interruption how, Clock::time_point now) {
  Rank& rank = holder_of(slice);
  if (!rank.asked) rank.asked = now;
  const SentSlice* const held = find(slice);
  const Deadline limit = held != nullptr ? time_limit_of(*held->slice.job) : never;
  rank.next_overdue = std::min(rank.next_overdue, limit);
  open_questions_.emplace_hint(open_questions_.end(), next_question_, OpenQuestion{slice, limit});
  rank.commands.add(command::Question{next_question_++, slice, how});
}

void Distributor::ask_to_withdraw(SliceId slice, const Job& job) {
  const Interruption how = scheduler_.interruption_of(job);
  if (how == Interruption::none) return;  // a rank that answers keeps deadlines by itself
  ask(slice, how);
}

void Distributor::ask_to_withdraw(const Job& job) {
  if (is_batch(job)) {
    // Its map may just have been given the time limit of a later stage, and any rank may hold other batches.
    for (Rank& rank : ranks_) rank.next_overdue = std::min(rank.next_overdue, time_limit_of(job));
    for_each_held([&](SliceId id, const Job& held) ISOPOOL_LOCKED {
      if (&held == &job) ask_to_withdraw(id, job);
    });
  } else if (find(job.scheduling.ticket) != nullptr) {
    ask_to_withdraw(job.scheduling.ticket, job);
  }
}

void Distributor::update_all() {
  for_each_held([&](SliceId id, const Job& held) ISOPOOL_LOCKED {
    if (!scheduler_.is_killing_all()) send_flow(held);
    ask_to_withdraw(id, held);
  });
}

void Distributor::ask_if_started(const Job& job) {
  if (const SentSlice* const held = find(job.scheduling.ticket); held != nullptr && !held->has_started)
    ask(job.scheduling.ticket, Interruption::none);
}

bool Distributor::has_started(const Job& job) noexcept {
  if (job.scheduling.ticket == given_back) return false;
  const SentSlice* const held = find(job.scheduling.ticket);
  return held == nullptr || held->has_started;  // if nobody holds it, its outcome is being loaded
}

// Each report is checked against what its rank holds.

Distributor::SentSlice* Distributor::find_open(std::size_t rank, SliceId slice, ItemIndex first,
                                               ItemIndex count) {
  SentSlice* const held = find(slice);
  const auto& abandoned = ranks_[rank].abandoned;
  if (slice % ranks_.size() != rank || (held == nullptr && !abandoned.contains(slice)))
    throw BadReport("on a task that it does not hold");
  if (!(held != nullptr ? held->open : abandoned.at(slice).open).contains(first, count))
    throw BadReport("on an item that it does not hold");
  return held;
}

void Distributor::note(std::size_t rank, const report::Workers& workers) noexcept {
  const WorkerCounts before = std::exchange(ranks_[rank].workers, workers).counts;
  WorkerCounts& total = scheduler_.worker_counts;
  for (const auto count : {&WorkerCounts::started, &WorkerCounts::crashes, &WorkerCounts::timeouts})
    total.*count += workers.counts.*count - before.*count;
  scheduler_.note_start();  // a new worker takes what its rank holds
}

void Distributor::note(std::size_t rank, const report::Answer& answer) {
  // A question is closed early if its time runs out.
  const auto open = open_questions_.find(answer.question);
  if (answer.question >= next_question_ || answer.slice % ranks_.size() != rank ||
      (open != open_questions_.end() && open->second.slice != answer.slice))
    throw BadReport("an answer to a question that it was not asked");
  if (SentSlice* const held = find(answer.slice)) {
    held->has_started |= answer.has_started;
    if (answer.ends_cancelled) Scheduler::note_kill(*held->slice.job);
  }
  if (open != open_questions_.end()) open_questions_.erase(open);
}

void Distributor::note(std::size_t rank, const report::Time& time, Clock::time_point now) noexcept {
  ranks_[rank].clock.observe(time.sent, now, time.least_delay);
  ranks_[rank].asked.reset();
}

void Distributor::note(std::size_t rank, const report::Attempts& attempts, std::string output,
                       std::string error_output, Clock::time_point now) {
  const SentSlice* const held = find_open(rank, attempts.slice, attempts.item, 1);
  if (held == nullptr) return;
  TaskReport* const report = open_report(*held->slice.job, held->slice.first + attempts.item);
  if (report == nullptr) return;
  // It ran between these two, whatever the error in comparing the clocks.
  const ClockOffset& clock = ranks_[rank].clock;
  report->started = std::clamp(clock.to_local(attempts.started), held->sent, now);
  report->finished = std::clamp(clock.to_local(attempts.finished), *report->started, now);
  report->attempts += attempts.count;
  report->worker_index = attempts.worker_index;
  report->pid = attempts.pid;
  report->cpu_time = attempts.cpu_time;
  report->peak_memory = attempts.peak_memory;
  report->output = std::move(output);
  report->error_output = std::move(error_output);
}

void Distributor::note(std::size_t rank, const report::Lost& lost, const std::exception_ptr& loss) {
  const auto found = lanes_.find(lost.lane);
  if (found == lanes_.end()) return;  // it has ended meanwhile
  if (found->second.rank != rank) throw BadReport("the loss of an actor that it does not have");
  scheduler_.lose_lane(*found->second.lane, loss);
}

Slice Distributor::caller_of(std::size_t rank, const report::CalledHost& called) {
  if (!ranks_[rank].commands.has_lent(called.function) || called.kind > HostCall::Kind::paced_post)
    throw BadReport("a call to a host function that it was not sent");
  const SentSlice* const held = find_open(rank, called.slice, called.item, 1);
  if (held == nullptr) return {};
  if (called.items > held->slice.count - called.item) throw BadReport("on an item that it does not hold");
  return {held->slice.job, held->slice.first + called.item, called.items};
}

Job* Distributor::stream_job(std::size_t rank, SliceId slice) {
  const SentSlice* const held = find_open(rank, slice, 0, 1);
  if (held == nullptr) return nullptr;
  if (stream_of(*held->slice.job) == nullptr) throw BadReport("a value of a task that has no stream");
  return held->slice.job;
}

Slice Distributor::note(std::size_t rank, const report::Outcome& outcome, Clock::time_point now) {
  if (outcome.ending <= Status::running || outcome.ending > Status::cancelled)
    throw BadReport("an outcome that is no ending");
  Rank& holder = ranks_[rank];
  SentSlice* const held = find_open(rank, outcome.slice, outcome.first, outcome.count);
  if (held == nullptr) {
    AbandonedSlice& abandoned = holder.abandoned.at(outcome.slice);
    abandoned.open.remove(outcome.first, outcome.count);
    if (abandoned.is_group || abandoned.open.empty()) {
      holder.abandoned_load -= abandoned.takes_worker ? 1 : 0;
      holder.abandoned.erase(outcome.slice);
    }
    return {nullptr, 0, outcome.count};
  }

  Job& job = *held->slice.job;
  Slice items = held->slice;
  if (outcome.is_to_be_retried &&
      (outcome.ending != Status::cancelled || items.attempt >= terms_of(job).retries))
    throw BadReport("a retry of a task that has none left");
  if (is_group(job) && outcome.ending == Status::succeeded && outcome.first + outcome.count != items.count)
    throw BadReport("the sum of a part of a group");
  items.first += outcome.first;
  items.count = outcome.count;

  if (outcome.ending == Status::cancelled) {
    job.scheduling.ticket = given_back;
    // The answer to a kill may come after this, while a host call still keeps the job from being settled.
    if (scheduler_.interruption_of(job) == Interruption::kill) Scheduler::note_kill(job);
  }
  const bool has_run = outcome.ending != Status::cancelled || outcome.is_to_be_retried;
  if (!has_run && held->is_recalled) holder.lookahead.reset();
  held->open.remove(outcome.first, outcome.count);
  if (!is_group(job) && !held->open.empty()) return items;
  const Clock::time_point sent = forget(outcome.slice).sent;
  if (scheduler_.lane_of(job).is_dedicated()) return items;
  if (has_run) holder.lookahead.note_finish(sent, now);
  // As if this many items had taken just the time that a slice should.
  if (adapts(job)) chunk_sizer_of(job)->observe(outcome.chunk_size, ChunkSizer::target);
  return items;
}

// The rest is for the slices of a rank that is lost, or that is silent past their time.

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
