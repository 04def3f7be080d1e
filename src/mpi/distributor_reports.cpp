// The Distributor's check of each report against what its rank holds.
#include <algorithm>

#include "mpi/distributor.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail::mpi {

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

}  // namespace isopool::detail::mpi
