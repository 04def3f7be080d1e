#include "schedule/stall_relief.hpp"

#include <algorithm>

#include "schedule/scheduler.hpp"
#include "schedule/start_retries.hpp"

namespace isopool::detail {
namespace {

bool waits_for_promise(const Job& job) noexcept { return job.extras && !job.extras->unset_promise.expired(); }

}  // namespace

std::shared_ptr<WatchedPool> StallRelief::share() noexcept { return {scheduler_.share(), this}; }

void StallRelief::add_stream(const Job& job) {
  streams_.try_emplace(&job);
  if (!job.extras->lane) ++streams_in_pool_lane_;
}

void StallRelief::remove_stream(const Job& job) noexcept {
  streams_.erase(&job);
  if (job.extras->lane) return;
  --streams_in_pool_lane_;
  retire_unneeded_spare();
}

void StallRelief::note_full(const Job& job, const StreamFlow& emitted) noexcept {
  if (const auto stream = streams_.find(&job); stream != streams_.end()) {
    stream->second = emitted;
    stream_of(job)->note_full(emitted);
  }
}

// The task goes on only if the flow is raised here, so this is never out of date, wherever the task runs.
bool StallRelief::is_full(const Job& stream) const noexcept {
  const auto found = streams_.find(&stream);
  if (found == streams_.end() || !found->second) return false;
  const StreamFlow flow = scheduler_.flow_of(stream);
  return flow.mode == StreamFlow::Mode::wait && !flow.has_room(found->second->values, found->second->bytes);
}

template <class Predicate>
std::size_t StallRelief::count_held_up(Predicate counts) const noexcept {
  auto held_up = static_cast<std::size_t>(std::ranges::count_if(starving_, &StarvingThread::is_worker));
  for (const auto& [job, emitted] : streams_) {
    if (!job->extras->lane && is_full(*job) && counts(stream_of(*job)->reader())) ++held_up;
  }
  for (const HostCall& call : scheduler_.host_queues.waiting()) {
    const std::thread::id awaited =
        call.function != nullptr ? call.function->running_on.load() : std::thread::id();
    if (!scheduler_.lane_of(*call.slice.job).is_dedicated() && counts(awaited)) ++held_up;
  }
  return held_up;
}

bool StallRelief::is_blocked_by(std::size_t held_up) noexcept {
  const auto [workers, has_queue] = runner_.occupancy();
  return has_queue && held_up != 0 && held_up >= workers;
}

bool StallRelief::is_blocked() noexcept {
  const Scheduler::Look look(scheduler_);
  return is_blocked_by(count_held_up([](std::thread::id /*awaited*/) { return true; }));
}

bool StallRelief::needs_worker(const Job& job) noexcept {
  if (job.backend != &scheduler_) return false;
  const Scheduler::Look look(scheduler_);
  return job.scheduling.stage == Job::Stage::enqueued && !scheduler_.lane_of(job).is_dedicated() &&
         !is_full(job);
}

void StallRelief::set_starving(bool is_starving) {
  const std::thread::id self = std::this_thread::get_id();
  const Scheduler::Lock lock(scheduler_);
  std::erase_if(starving_, [&](const StarvingThread& thread) { return thread.id == self; });
  if (!is_starving) return retire_unneeded_spare();
  starving_.push_back({self, SubtaskRunner::current != nullptr && &SubtaskRunner::current->pool() == this});
}

bool StallRelief::may_try_spare() const noexcept {
  return failed_spares_ < most_failed_starts || Clock::now() > spare_failed_ + std::chrono::seconds(10);
}

bool StallRelief::relieve(bool is_overdue) noexcept {
  // A pool that has just needed a spare is likely to need the next one for the same reason.
  constexpr std::chrono::seconds memory{2};
  const Scheduler::Lock lock(scheduler_);
  const auto is_starving = [&](std::thread::id thread) ISOPOOL_LOCKS_UNCHECKED {
    return std::ranges::count(starving_, thread, &StarvingThread::id) != 0;
  };
  const bool is_due =
      is_overdue || scheduler_.pool_lane().spare != 0 || Clock::now() < spare_retired_ + memory;
  if (!is_due || !may_try_spare() || !is_blocked_by(count_held_up(is_starving))) return false;
  set_spare(++spares_ordered_);
  return true;
}

bool StallRelief::refuse_calls(std::uint64_t function, const CallFilter& filter, bool only_ask) noexcept {
  return scheduler_.host_queues.refuse_calls(function, filter, only_ask);
}

void StallRelief::add_spare() noexcept {
  const Scheduler::Lock lock(scheduler_);
  set_spare(++spares_ordered_);
}

void StallRelief::set_spare(std::uint64_t serial) noexcept {
  if (scheduler_.pool_lane().spare.exchange(serial) != 0) spare_retired_ = Clock::now();
  scheduler_.note_change(scheduler_.pool_lane());
}

void StallRelief::retire_unneeded_spare() noexcept {
  if (scheduler_.pool_lane().spare == 0) return;
  const auto is_in_pool_lane = [&](const HostCall& call) ISOPOOL_LOCKS_UNCHECKED {
    return !scheduler_.lane_of(*call.slice.job).is_dedicated();
  };
  const std::ptrdiff_t waiting = std::ranges::count_if(starving_, &StarvingThread::is_worker) +
                                 std::ranges::count_if(scheduler_.host_queues.waiting(), is_in_pool_lane);
  if (std::cmp_less(streams_in_pool_lane_ + static_cast<std::size_t>(waiting), scheduler_.max_workers()))
    set_spare(0);
}

void StallRelief::note_spare_failure(const std::exception_ptr& error) noexcept {
  ++failed_spares_;
  spare_failure_ = error;
  spare_failed_ = Clock::now();
}

bool StallRelief::has_moving_work() noexcept {
  const auto is_stuck = [&](const Job& stream) ISOPOOL_LOCKS_UNCHECKED {
    return is_full(stream) && !terms_of(stream).has_time_limit();
  };
  std::size_t stuck_actors = 0;
  std::size_t stuck_workers = 0;
  for (const auto& [job, emitted] : streams_) {
    if (is_stuck(*job)) ++(job->extras->lane ? stuck_actors : stuck_workers);
  }
  std::size_t stuck_items = stuck_workers;
  for (const HostCall& call : scheduler_.host_queues.waiting()) {
    const Job& job = *call.slice.job;
    // The call may be that of an attempt which has died, while another one runs.
    const bool may_be_retried =
        terms_of(job).retries != 0 && call.retries_seen != scheduler_.worker_counts.retries;
    if (terms_of(job).has_time_limit() || may_be_retried || is_stuck(job)) continue;
    if (scheduler_.lane_of(job).is_dedicated()) {
      ++stuck_actors;
    } else {
      ++stuck_workers;
      stuck_items += is_group(job) ? job.size : call.slice.count;
    }
  }
  std::size_t busy_actors = 0;
  scheduler_.for_each_lane([&](const Lane& lane) ISOPOOL_LOCKS_UNCHECKED {
    const bool has_taken_calls = scheduler_.enqueued(lane) != lane.backlog.items();
    if (lane.is_dedicated() && (has_taken_calls || lane.startable() != 0 || lane.is_closing())) ++busy_actors;
  });
  const Lane& lane = scheduler_.pool_lane();
  return busy_actors != stuck_actors || scheduler_.next_deadline() != never || scheduler_.is_drained() ||
         (scheduler_.enqueued(lane) != stuck_items && stuck_workers < runner_.occupancy().workers);
}

std::optional<WatchedPool::Stall> StallRelief::find_stall() {
  const Scheduler::Look look(scheduler_);
  if (runner_.can_go_on_alone()) return std::nullopt;
  const bool has_queue = runner_.occupancy().has_queue;
  Stall stall{.can_add_spare = has_queue && may_try_spare(),
              .spare_failure = has_queue ? spare_failure_ : nullptr,
              .awaits_inputs = scheduler_.awaiting() != 0};
  for (const auto& [job, emitted] : streams_) {
    if (is_full(*job)) stall.streams.push_back({stream_of(*job)->reader(), job->extras->lane != nullptr});
  }
  scheduler_.for_each_lane([&](const Lane& each) {
    stall.awaits_promise |= std::ranges::any_of(each.awaiting, waits_for_promise);
  });
  return stall;
}

void StallRelief::cut_streams_short() noexcept {
  const Scheduler::Lock lock(scheduler_);
  scheduler_.cut_streams_short();
}

bool StallRelief::cut_own_streams_short() noexcept {
  const Scheduler::Lock lock(scheduler_);
  const auto is_left_here = [&](const auto& stream) ISOPOOL_LOCKS_UNCHECKED {
    return is_full(*stream.first) && stream_of(*stream.first)->reader() == std::this_thread::get_id();
  };
  for (bool has_cut = false;; has_cut = true) {
    const auto stream = std::ranges::find_if(streams_, is_left_here);
    if (stream == streams_.end()) return has_cut;
    JobExtras& extras = *stream->first->extras;
    extras.flow.raise_to({.mode = StreamFlow::Mode::refuse});
    runner_.send_flow(extras.job);
  }
}

void StallRelief::abandon_promises(bool only_if_idle) noexcept {
  const Scheduler::Lock lock(scheduler_);
  if (only_if_idle && scheduler_.unfinished() > scheduler_.awaiting() + streams_.size()) return;
  scheduler_.end_awaiting_if(waits_for_promise, Status::cancelled, nullptr);
}

void StallRelief::fail_awaiting(const std::exception_ptr& error) noexcept {
  const Scheduler::Lock lock(scheduler_);
  scheduler_.end_awaiting_if([](const Job& /*job*/) { return true; }, Status::failed, error);
}

}  // namespace isopool::detail
