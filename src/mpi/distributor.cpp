#include "mpi/distributor.hpp"

#include <algorithm>
#include <cassert>
#include <chrono>
#include <ranges>

#include "schedule/chunk_sizer.hpp"

namespace isopool::detail::mpi {

Distributor::Distributor(Scheduler& scheduler, PoolId pool, std::size_t ranks) : scheduler_(scheduler) {
  while (ranks_.size() != ranks) ranks_.push_back({CommandWriter(pool, scheduler.is_sandboxed())});
}

/// One slice to each rank in turn, so that tasks start nearly in order.
template <class HasRoom>
void Distributor::send_in_turn(Clock::time_point now, HasRoom has_room) {
  const Backlog& backlog = scheduler_.pool_lane().backlog;
  for (std::size_t refusals = 0; backlog.items() != 0 && refusals != ranks_.size();) {
    const std::size_t number = std::exchange(next_rank_, (next_rank_ + 1) % ranks_.size());
    Rank& rank = ranks_[number];
    const Slice slice = backlog.peek(scheduler_.max_workers());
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
  held.emplace_hint(held.end(), id, SentSlice{slice, slice.count, now});
  rank.commands.add_run(id, slice, rank.clock,
                        stream_of(job) != nullptr ? std::optional(scheduler_.flow_of(job)) : std::nullopt);
  scheduler_.note_start();
}

void Distributor::note_change(Lane& lane) {
  if (!lane.is_dedicated()) {
    // Spares are on the last rank, where their indexes follow those of all other workers.
    if (std::exchange(spare_, lane.spare) != lane.spare) ranks_.back().commands.add(command::Spare{spare_});
    return;
  }
  if (!std::exchange(lane.is_started, true)) {
    const auto emptiest = std::ranges::min_element(ranks_, {}, &Rank::lanes);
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
    const std::size_t ahead = rank.held.size() - rank.workers.ready + 1;  // none is idle by now
    return ahead <= rank.lookahead.slices(now) &&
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
    const bool is_crowded = rank.held.size() > rank.workers.ready;
    for (auto& [id, held] : rank.held) {
      if (now - held.sent < patience) break;
      const bool can_be_split = held.unreported > 1 && adapts(*held.slice.job);
      if ((is_crowded || can_be_split) && !std::exchange(held.is_recalled, true))
        ask(id, Interruption::cancel);
    }
  }
}

void Distributor::recall_later_than(StartOrder order) {
  if (std::ranges::any_of(ranks_, &Rank::has_idle_worker)) return;
  for (Rank& rank : ranks_) {
    if (rank.held.size() <= rank.workers.ready) continue;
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
  std::size_t workers = ranks_.back().workers.spare != spare_ ? 1 : 0;  // the command is on its way
  for (const Rank& rank : ranks_) workers += rank.workers.capacity;
  return workers;
}

Distributor::SentSlice* Distributor::find(SliceId slice) noexcept {
  for (auto* const held : {&holder_of(slice).held, &holder_of(slice).dedicated}) {
    if (const auto found = held->find(slice); found != held->end()) return &found->second;
  }
  return nullptr;
}

void Distributor::ask(SliceId slice, Interruption how) {
  open_questions_.insert(open_questions_.end(), next_question_);
  holder_of(slice).commands.add(command::Question{next_question_++, slice, how});
}

void Distributor::ask_to_withdraw(SliceId slice, const Job& job) {
  // A rank keeps deadlines by itself.
  if (const Interruption how = scheduler_.interruption_of(job); how != Interruption::none) ask(slice, how);
}

void Distributor::ask_to_withdraw(const Job& job) {
  if (is_batch(job)) {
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

void Distributor::note(std::size_t rank, const report::Workers& workers) noexcept {
  const WorkerCounts before = std::exchange(ranks_[rank].workers, workers).counts;
  WorkerCounts& total = scheduler_.worker_counts;
  for (const auto count :
       {&WorkerCounts::started, &WorkerCounts::crashes, &WorkerCounts::timeouts, &WorkerCounts::retries}) {
    total.*count += workers.counts.*count - before.*count;
  }
  scheduler_.note_start();  // a new worker takes what its rank holds
}

void Distributor::note(const report::Answer& answer) noexcept {
  if (SentSlice* const held = find(answer.slice)) {
    held->has_started |= answer.has_started;
    if (answer.ends_cancelled) Scheduler::note_kill(*held->slice.job);
  }
  open_questions_.erase(answer.question);
}

void Distributor::note(const report::Attempts& attempts, std::string output, std::string error_output,
                       Clock::time_point now) noexcept {
  const SentSlice& held = *find(attempts.slice);
  TaskReport* const report = open_report(*held.slice.job, held.slice.first + attempts.item);
  if (report == nullptr) return;
  // It ran between these two, whatever the error in comparing the clocks.
  const ClockOffset& clock = holder_of(attempts.slice).clock;
  report->started = std::clamp(clock.to_local(attempts.started), held.sent, now);
  report->finished = std::clamp(clock.to_local(attempts.finished), *report->started, now);
  report->attempts += attempts.count;
  report->worker_index = attempts.worker_index;
  report->pid = attempts.pid;
  report->cpu_time = attempts.cpu_time;
  report->peak_memory = attempts.peak_memory;
  report->output = std::move(output);
  report->error_output = std::move(error_output);
}

void Distributor::note(const report::Lost& lost, const std::exception_ptr& loss) noexcept {
  if (const auto found = lanes_.find(lost.lane); found != lanes_.end())
    scheduler_.lose_lane(*found->second.lane, loss);
}

Slice Distributor::note(const report::Outcome& outcome, Clock::time_point now) noexcept {
  Rank& rank = holder_of(outcome.slice);
  SentSlice* const held = find(outcome.slice);
  assert(held != nullptr && outcome.count <= held->unreported);
  Job& job = *held->slice.job;
  const Slice items{&job, held->slice.first + outcome.first, outcome.count};
  const bool has_run = outcome.ending != Status::cancelled;

  if (!has_run) job.scheduling.ticket = given_back;
  if (!has_run && held->is_recalled) rank.lookahead.reset();
  held->unreported -= is_group(job) ? held->unreported : outcome.count;
  if (held->unreported != 0) return items;
  if (Lane& lane = scheduler_.lane_of(job); lane.is_dedicated()) {
    --lanes_.at(lane.serial).held;
    scheduler_.note_change(lane);
    rank.dedicated.erase(outcome.slice);
    return items;
  }
  if (has_run) rank.lookahead.note_finish(held->sent, now);
  // As if this many items had taken just the time that a slice should.
  if (adapts(job)) chunk_sizer_of(job)->observe(outcome.chunk_size, ChunkSizer::target);
  rank.held.erase(outcome.slice);
  return items;
}

}  // namespace isopool::detail::mpi
