#include "mpi/distributor.hpp"

#include <algorithm>
#include <chrono>
#include <ranges>

#include "schedule/chunk_sizer.hpp"

namespace isopool::detail::mpi {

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

}  // namespace isopool::detail::mpi
