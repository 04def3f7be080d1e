#include "schedule/scheduler.hpp"

#include <algorithm>
#include <cassert>
#include <cerrno>

#include "future/callback_loop.hpp"
#include "future/describe.hpp"
#include "future/out_of_memory.hpp"
#include "future/running_host_call.hpp"
#include "future/watched_wait.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {
namespace {

void raise_to(std::atomic<Interruption>& level, Interruption how) noexcept {
  for (Interruption before = level.load(); before < how && !level.compare_exchange_weak(before, how);) {
  }
}

std::uint64_t& count_of(Status ending, PoolStats& counts) noexcept {
  if (ending == Status::succeeded) return counts.succeeded;
  return ending == Status::failed ? counts.failed : counts.cancelled;
}

/// A running task may be waiting for what its host function submits. If that queued behind tasks which call
/// the same function, each of those would hold up another spare worker.
[[gnu::noinline]] void put_ahead_of_queue(Job& job) {
  constexpr int lead = 1 << 30;
  JobExtras& extras = extras_for(job);
  if (!extras.lane) extras.terms.priority = std::min(extras.terms.priority, lead - 1) + lead;
}

}  // namespace

Scheduler::Unlock::Unlock(Scheduler& scheduler) noexcept ISOPOOL_LOCKS_UNCHECKED : scheduler_(scheduler) {
  deferred_.take_all(scheduler.deferred);
  scheduler.mutex_.unlock();
}

Scheduler::Unlock::~Unlock() ISOPOOL_LOCKS_UNCHECKED {
  scheduler_.mutex_.lock();
  scheduler_.needs_upkeep_ = true;
  scheduler_.deferred.take_all(deferred_);
}

Scheduler::Scheduler(Runner& runner, int max_workers, const PoolOptions& options)
    : Backend(max_workers, options),
      user_threads(*this, options.stack_size),
      relief(*this, runner),
      runner_(runner),
      max_pending_(options.max_pending.value_or(0)),
      start_timeout_(options.start_timeout),
      on_task_done_(options.on_task_done) {}

void Scheduler::set_owner(const std::shared_ptr<void>& pool) {
  Backend::set_owner(pool);
  if (!is_inherited()) WatchedPool::add(relief.share());
}

void Scheduler::do_upkeep() noexcept {
  do {
    while (!changed_lanes_.empty()) {
      Lane& lane = changed_lanes_.front();
      changed_lanes_.pop_front();
      const std::shared_ptr<Lane> kept = lane.is_dedicated() ? lane.shared_from_this() : nullptr;
      runner_.serve(lane);
    }
    host_threads_.do_upkeep();
    runner_.do_upkeep();
  } while (!changed_lanes_.empty());
  if (!is_drained()) return;
  drained_.notify();
  host_threads_.finish();
}

void Scheduler::unlock_after_upkeep() noexcept ISOPOOL_LOCKS_UNCHECKED {
  do_upkeep();
  if (deferred.empty()) {
    deferred.is_for_user_threads = false;
    return mutex_.unlock();
  }
  DeferredWork work;
  work.take_all(deferred);
  mutex_.unlock();
  work.release_plain_jobs();
  if (work.is_for_user_threads && !work.finished.empty()) user_threads.take_jobs(work.finished);
  if (work.empty()) return;
  // The user's code may destroy the pool, so only its address is used from here on.
  const OwnThread own(*this);
  work.run();
}

void Scheduler::throw_unless_open() const {
  if (refuses_work_.load(std::memory_order_relaxed))
    throw ShutdownError("the pool is shut down and takes no new work");
  if (breakdown()) throw BrokenExecutor(describe(breakdown()));
}

void Scheduler::check_open() {
  check_process();
  const Lock lock(*this);
  throw_unless_open();
}

std::size_t Scheduler::reserve(Lane* dedicated, std::size_t wanted, Deadline deadline) {
  check_process();
  for (WatchedWait watch("room under max_pending", dedicated == nullptr ? &relief : nullptr);;) {
    const Wait wait = room_.watch(deadline);
    {
      const Lock lock(*this);
      throw_unless_open();
      Lane& lane = dedicated != nullptr ? *dedicated : pool_lane_;
      const bool may_be_full = enqueued(lane) + lane.reserved + wanted > max_pending_;
      if (may_be_full) runner_.catch_up();
      const std::size_t pending = enqueued(lane) + lane.reserved -
                                  (dedicated == nullptr ? group_surplus_ : 0) -
                                  (may_be_full ? runner_.count_running(lane) : 0);
      const std::size_t room = max_pending_ - std::min(pending, max_pending_);
      if (const std::size_t granted = OwnThread::is_of(*this) ? wanted : std::min(wanted, room);
          granted != 0) {
        lane.reserved += granted;
        return granted;
      }
    }
    if (has_passed(deadline) || !watch.sleep(wait, this)) return 0;
  }
}

void Scheduler::unreserve(Lane* dedicated, std::size_t count) noexcept {
  const Lock lock(*this);
  (dedicated != nullptr ? *dedicated : pool_lane_).reserved -= count;
  room_.notify();
}

void Scheduler::enqueue(Job& job, std::size_t reserved, const std::exception_ptr& failure) {
  check_process();
  if (RunningHostCall::current != nullptr) [[unlikely]]
    put_ahead_of_queue(job);
  runner_.admit(job);
  const Lock lock(*this);
  assert(job.scheduling.stage == Job::Stage::created && reserved <= lane_of(job).reserved);
  count_submission(job, Job::Stage::enqueued);
  if (reserved != 0) lane_of(job).reserved -= reserved;
  needs_upkeep_ = false;  // nothing has changed for the Runner yet
  if (job.extras || failure || !runner_.try_start(job)) add_to_backlog(job, failure);
}

inline void Scheduler::count_submission(Job& job, Job::Stage stage) {
  if (refuses_work_.load(std::memory_order_relaxed) || breakdown()) throw_unless_open();
  if (job.extras) count_with_extras(job, *job.extras);
  counts_.submitted += job.size;
  unfinished_ += job.size;
  job.scheduling.stage = stage;
  job.scheduling.order = jobs_submitted_++;
}

[[gnu::noinline]] void Scheduler::count_with_extras(Job& job, JobExtras& extras) {
  if (extras.stream) relief.add_stream(job);
  if (extras.sets_up_lane) {
    dedicated_lanes_.insert(extras.lane);
    extras.lane->is_served = true;
    extras.terms.timeout = start_timeout_;
  }
  if (!extras.is_counted) --counts_.submitted;
  if (extras.terms.is_group) group_surplus_ += job.size - 1;
  if (extras.lane) {
    ++extras.lane->unfinished;
    ++unfinished_on_actors_;
  }
  deadlines_.add(job);
}

void Scheduler::add_to_backlog(Job& job, const std::exception_ptr& failure) noexcept {
  const Slice whole{&job, 0, job.size};
  Lane& lane = lane_of(job);
  note_change(lane);
  if (job.extras && job.extras->has_begun) [[unlikely]] {
    job.scheduling.handed_out = job.size;
    return give_back({&job, 0, job.size, /*attempt=*/1, /*has_begun=*/true});
  }
  if (job.scheduling.interruption.load(std::memory_order_relaxed) != Interruption::none)
    return settle(whole, Status::cancelled);
  if (failure || lane.loss) return settle(whole, Status::failed, failure ? failure : lane.loss);
  if (has_passed(terms_of(job).deadline))
    return settle(whole, Status::failed, miss_deadline(job.size, false));
  if (!lane.backlog.insert(job)) settle(whole, Status::failed, out_of_memory());
}

void Scheduler::enqueue_awaiting(Job& job) {
  check_process();
  if (RunningHostCall::current != nullptr) [[unlikely]]
    put_ahead_of_queue(job);
  runner_.admit(job);
  const Lock lock(*this);
  count_submission(job, Job::Stage::awaiting);
  Lane& lane = lane_of(job);
  lane.awaiting.push_back(job);
  ++lane.awaiting_count;
  ++awaiting_;
  if (lane.loss) end_awaiting(job, Status::failed, lane.loss);
}

bool Scheduler::claim(Job& job) noexcept {
  if (is_inherited()) return false;  // a forked child has completed its copy of a promise
  const Lock lock(*this);
  if (job.scheduling.stage != Job::Stage::awaiting) return false;
  job.scheduling.stage = Job::Stage::binding;
  return true;
}

void Scheduler::resume(Job& job, Status ending, std::exception_ptr error, CallbackQueue& to_run) noexcept {
  try {
    if (ending == Status::pending) runner_.admit(job);  // again, now that it has its arguments
  } catch (...) {
    ending = Status::failed;
    error = current_error();
  }
  const Lock lock(*this);
  Job::Stage& stage = job.scheduling.stage;
  if (stage == Job::Stage::finished) return deferred.finished.push_back(job);  // it ended while it was lent
  if (ending != Status::pending) {
    stage = Job::Stage::awaiting;
    end_awaiting(job, ending, error);
  } else {
    stop_awaiting(job);
    stage = Job::Stage::enqueued;
    add_to_backlog(job, nullptr);
  }
  // What the runner leaves to this thread joins the caller's loop, so a failure goes down a chain of any
  // length.
  do_upkeep();
  to_run.merge(deferred.callbacks);
}

void Scheduler::stop_awaiting(Job& job) noexcept {
  Lane& lane = lane_of(job);
  lane.awaiting.erase(JobList::s_iterator_to(job));
  --lane.awaiting_count;
  --awaiting_;
  note_change(lane);
}

void Scheduler::end_awaiting(Job& job, Status ending, const std::exception_ptr& error) noexcept {
  stop_awaiting(job);
  job.scheduling.ends_cancelled = ending == Status::cancelled;
  deadlines_.remove(job);
  publish({&job, 0, 1}, ending, error);
  // A job that is being bound is released by `resume`.
  if (std::exchange(job.scheduling.stage, Job::Stage::finished) == Job::Stage::awaiting)
    deferred.finished.push_back(job);
}

void Scheduler::end_waiting_jobs(Lane& lane, bool begun_too, Status ending,
                                 const std::exception_ptr& error) noexcept {
  while (!lane.awaiting.empty()) end_awaiting(lane.awaiting.front(), ending, error);
  while (const std::optional<Slice> slice = lane.backlog.remove_some(begun_too))
    settle(*slice, ending, error);
  note_change(lane);
}

void Scheduler::settle(const Slice& slice, Status ending, const std::exception_ptr& error) noexcept {
  Job& job = *slice.job;
  Job::Scheduling& state = job.scheduling;
  assert(state.stage == Job::Stage::enqueued && slice.count <= job.size - state.settled);
  assert(ending > Status::running && (ending != Status::failed || error));
  if (state.has_host_calls && host_queues.try_hold_back(slice, ending, error)) [[unlikely]]
    return;
  if (is_group(job)) [[unlikely]] {
    publish_group(slice, ending, error);
  } else {
    state.settled += slice.count;
    publish(slice, ending, error);
  }
  if (is_bounded()) room_.notify();
  if (state.settled != job.size) return;
  state.stage = Job::Stage::finished;
  state.ends_cancelled = ending == Status::cancelled;
  deadlines_.remove(job);
  deferred.finished.push_back(job);
}

[[gnu::noinline]] void Scheduler::publish_group(const Slice& last, Status ending,
                                                const std::exception_ptr& error) noexcept {
  Job& job = *last.job;
  job.scheduling.settled = job.size;
  group_surplus_ -= job.size - 1;
  if (last.first != 0) publish({&job, 0, last.first}, Status::succeeded, nullptr);
  publish(last, ending, error);
  if (last.end() != job.size) publish({&job, last.end(), job.size - last.end()}, Status::cancelled, nullptr);
}

inline void Scheduler::publish(const Slice& slice, Status ending, const std::exception_ptr& error) noexcept {
  unfinished_ -= slice.count;
  count_of(ending, counts_) += slice.count;
  if (slice.job->extras) return publish_with_extras(slice, ending, error);
  slice.job->publish(0, 1, ending, error, deferred.callbacks);
}

[[gnu::noinline]] void Scheduler::publish_with_extras(const Slice& slice, Status ending,
                                                      const std::exception_ptr& error) noexcept {
  const JobExtras& extras = *slice.job->extras;
  if (extras.lane) {
    --extras.lane->unfinished;
    --unfinished_on_actors_;
    note_change(*extras.lane);
  }
  if (!extras.is_counted) --count_of(ending, counts_);
  if (extras.sets_up_lane) {
    extras.lane->is_set_up = ending == Status::succeeded;
    if (!extras.lane->is_set_up) extras.lane->is_alive = false;  // its owner then closes it, and says why
  }
  if (extras.terms.is_reported)
    complete_reports(slice, ending, error, on_task_done_, user_threads.callbacks());
  slice.job->publish(slice.first, slice.count, ending, error, deferred.callbacks);
  if (!extras.stream) return;
  relief.remove_stream(*slice.job);
  const auto cancelled = [] { return CancelledError("the task of the stream was cancelled"); };
  extras.stream->end(ending != Status::cancelled ? error
                     : is_killing_all()          ? stream_cut_short()
                                                 : make_error(cancelled),
                     deferred.callbacks);
}

void Scheduler::note_held_back(const Job& job, bool is_held) noexcept {
  const std::size_t items = is_group(job) ? job.size : 1;
  Lane& lane = lane_of(job);
  lane.held_back = is_held ? lane.held_back + items : lane.held_back - items;
  group_surplus_ = is_held ? group_surplus_ - (items - 1) : group_surplus_ + (items - 1);
  note_change(lane);
  if (is_bounded()) room_.notify();
}

void Scheduler::give_back(const Slice& slice) noexcept {
  if (slice.count == 0) return;
  Lane& lane = lane_of(*slice.job);
  note_change(lane);
  if (interruption_of(*slice.job) >= (slice.has_begun ? Interruption::kill : Interruption::cancel)) {
    settle(slice, Status::cancelled);
  } else if (lane.loss) {
    settle(slice, Status::failed, lane.loss);
  } else if (has_passed(terms_of(*slice.job).deadline)) {
    settle(slice, Status::failed, miss_deadline(slice.count, slice.attempt != 0));
  } else if (slice.first != 0 && is_group(*slice.job)) {
    settle(slice, Status::cancelled);  // only a request to stop cuts a group short, and its sum is gone
  } else if (!lane.backlog.give_back(slice)) {
    settle(slice, Status::failed, out_of_memory());
  }
}

bool Scheduler::interrupt(Job& job, Interruption how) {
  check_process();
  const Lock lock(*this);
  Job::Scheduling& state = job.scheduling;
  if (state.stage == Job::Stage::created) {
    raise_to(state.interruption, how);  // its map is about to enqueue it
  } else if (state.stage == Job::Stage::enqueued) {
    raise_to(state.interruption, how);
    Lane& lane = lane_of(job);
    while (const std::optional<Slice> slice = lane.backlog.remove_some_of(job, how == Interruption::kill))
      settle(*slice, Status::cancelled);
    note_change(lane);
    if (state.stage == Job::Stage::enqueued && !(state.has_host_calls && host_queues.has_ended(job)))
      runner_.withdraw(job);
  } else if (state.stage != Job::Stage::finished) {
    end_awaiting(job, Status::cancelled, nullptr);
  }
  return state.ends_cancelled && (state.stage == Job::Stage::finished || how == Interruption::kill);
}

bool Scheduler::is_running(Job& job) {
  check_process();
  const Lock lock(*this);
  const Job::Scheduling& state = job.scheduling;
  if (state.stage != Job::Stage::enqueued || state.handed_out == 0) return false;
  if (const Slice* const waiting = lane_of(job).backlog.find(job)) return waiting->has_begun;
  return runner_.has_started(job) && state.stage == Job::Stage::enqueued;
}

void Scheduler::assist(const Wait& wait) {
  check_process();
  runner_.assist(wait);
}

void Scheduler::shutdown(const ShutdownOptions& options) { shut_down(options, UserWait::Purpose::shutdown); }

void Scheduler::destroy(bool is_abandoning) {
  {
    const Lock lock(*this);
    cut_streams_short();
  }
  shut_down({}, is_abandoning ? UserWait::Purpose::abandoning : UserWait::Purpose::shutdown);
}

void Scheduler::shut_down(const ShutdownOptions& options, UserWait::Purpose purpose) {
  check_process();
  const bool joins = options.wait && !OwnThread::is_of(*this);
  {
    const Lock lock(*this);
    note_request(options);
    apply_request();
    // The input of a step may need a callback that waits behind this one.
    if (joins && CallbackLoop::current() != nullptr) end_steps(/*only_of_promises=*/false);
  }
  if (!joins) return;
  for (WatchedWait watch(purpose, &relief);;) {
    const Wait wait = drained_.watch();
    if (const Look look(*this); is_drained()) break;
    watch.sleep(wait, nullptr);
  }
  runner_.join();
  host_threads_.join();
  user_threads.join();
  // Any waiting thread may hold the pool's last reference, so what the user has captured goes here.
  ReportCallback last;
  const Look look(*this);
  last.swap(on_task_done_);
}

void Scheduler::request_shutdown(const ShutdownOptions& options) noexcept {
  if (is_inherited()) return;
  const int interrupted_error = errno;
  note_request(options);
  runner_.wake_for_request();
  errno = interrupted_error;
}

void Scheduler::note_request(const ShutdownOptions& options) noexcept {
  refuses_work_ = true;
  if (options.cancel_futures) raise_to(interruption_, Interruption::cancel);
  if (options.kill_running) raise_to(interruption_, Interruption::kill);
  has_request_ = true;  // last: whoever clears it then sees the rest
  room_.notify();
}

void Scheduler::apply_request() noexcept {
  static_cast<void>(has_request_.exchange(false));
  const Interruption how = interruption_;
  const bool interrupts = std::exchange(applied_, how) != how;
  for_each_lane([&](Lane& lane) ISOPOOL_LOCKED {
    lane.is_closed = true;
    note_change(lane);
    if (interrupts) end_waiting_jobs(lane, how == Interruption::kill, Status::cancelled, nullptr);
  });
  end_steps(/*only_of_promises=*/true);
  if (interrupts) runner_.update_all();
}

void Scheduler::end_steps(bool only_of_promises) noexcept {
  const auto error = [&] {
    return ShutdownError(only_of_promises
                             ? "the pool was shut down while this step waited for a promise"
                             : "the pool was shut down from a callback while this step waited for its input");
  };
  const auto yields = [&](const Job& job) {
    return job.extras && job.extras->yields_to_shutdown &&
           !(only_of_promises && job.extras->unset_promise.expired());
  };
  if (awaiting_ != 0) end_awaiting_if(std::cref(yields), Status::failed, make_error(error));
}

void Scheduler::end_awaiting_if(const std::function<bool(const Job&)>& is_chosen, Status ending,
                                const std::exception_ptr& error) noexcept {
  for_each_lane([&](Lane& lane) ISOPOOL_LOCKED {
    for (auto next = lane.awaiting.begin(); next != lane.awaiting.end();) {
      if (Job& job = *next++; is_chosen(job)) end_awaiting(job, ending, error);
    }
  });
}

void Scheduler::handle_deadlines(Clock::time_point now) noexcept {
  constexpr int jobs_at_once =
      1024;  // the rest wait for the next call, and other threads get the lock between
  if (has_request()) apply_request();
  for (int jobs = 0; jobs != jobs_at_once && deadlines_.earliest() <= now; ++jobs) expire(deadlines_.pop());
}

void Scheduler::expire(Job& job) noexcept {
  if (job.scheduling.stage != Job::Stage::enqueued)
    return end_awaiting(job, Status::failed, miss_deadline(1, false));
  Lane& lane = lane_of(job);
  note_change(lane);
  while (const std::optional<Slice> slice = lane.backlog.remove_some_of(job, true))
    settle(*slice, Status::failed, miss_deadline(slice->count, slice->attempt != 0));
  if (job.scheduling.stage == Job::Stage::enqueued) runner_.withdraw(job);
}

std::exception_ptr Scheduler::miss_deadline(ItemIndex items, bool have_begun) noexcept {
  worker_counts.timeouts += items;
  if (have_begun) {
    return make_error([] { return TaskTimeout("the task crashed, and its deadline came before its retry"); });
  }
  if (!never_started_ || never_started_ == out_of_memory()) {
    never_started_ = make_error([] { return TaskTimeout("the task had not started by its deadline"); });
  }
  return never_started_;
}

void Scheduler::resize(int max_workers) {
  check_max_workers(max_workers);
  check_process();
  const Lock lock(*this);
  runner_.resize(max_workers);
  set_max_workers(max_workers);
  relief.set_spare(0);  // this notes the change too
}

PoolStats Scheduler::stats() {
  check_process();
  const Lock lock(*this);
  runner_.catch_up();
  std::size_t running = 0;
  for_each_lane([&](Lane& lane) ISOPOOL_LOCKED {
    if (enqueued(lane) != 0) running += runner_.count_running(lane);
    running += lane.held_back;
  });
  PoolStats snapshot = counts_;
  const std::uint64_t open = snapshot.submitted - snapshot.succeeded - snapshot.failed - snapshot.cancelled;
  snapshot.running = std::min<std::uint64_t>(running, open);  // a constructor may be among those
  snapshot.pending = open - snapshot.running;
  snapshot.crashes = worker_counts.crashes;
  snapshot.timeouts = worker_counts.timeouts;
  snapshot.retries = worker_counts.retries;
  snapshot.workers_started = worker_counts.started;
  return snapshot;
}

void Scheduler::break_down(const std::exception_ptr& error) noexcept {
  if (breakdown()) return;
  for_each_lane([&](Lane& lane) ISOPOOL_LOCKED {
    lose_lane(lane, lane.is_dedicated() ? actor_lost("its pool is broken", error) : error);
  });
  room_.notify();
}

void Scheduler::close_lane(Lane& lane, const std::exception_ptr& loss) noexcept {
  if (is_inherited()) return;
  const Lock lock(*this);
  lane.is_closed = true;
  loss ? lose_lane(lane, loss) : note_change(lane);
}

void Scheduler::lose_lane(Lane& lane, const std::exception_ptr& loss) noexcept {
  if (!lane.loss) lane.loss = loss;
  lane.is_alive = false;
  end_waiting_jobs(lane, true, Status::failed, lane.loss);
}

void Scheduler::end_lane(Lane& lane, const std::exception_ptr& loss) noexcept {
  lose_lane(lane, loss);
  if (lane.is_linked()) changed_lanes_.erase(changed_lanes_.iterator_to(lane));
  lane.is_served = false;
  lane.workers = nullptr;
  dedicated_lanes_.erase(lane.shared_from_this());
}

void Scheduler::raise_flow(Job& job, const StreamFlow& flow) noexcept {
  const Lock lock(*this);
  job.extras->flow.raise_to(flow);
  if (job.scheduling.stage == Job::Stage::enqueued) runner_.send_flow(job);
}

void Scheduler::cut_streams_short() noexcept {
  cuts_streams_short_ = true;
  if (unfinished_ != 0) runner_.update_all();
}

StreamFlow Scheduler::flow_of(const Job& job) const noexcept {
  StreamFlow flow = job.extras->flow;
  if (cuts_streams_short_ || is_killing_all()) flow.raise_to({.mode = StreamFlow::Mode::refuse});
  if (job.scheduling.interruption == Interruption::kill) flow.raise_to({.mode = StreamFlow::Mode::closed});
  return flow;
}

}  // namespace isopool::detail
