#include "process/collector.hpp"

#include <cerrno>
#include <new>

#include "schedule/chunk_sizer.hpp"

namespace isopool::detail {
namespace {

/// The supervisor lasts for as long as the call holds back its item, but the worker may not.
class WorkerHostCall final : public EncodedHostCall {
 public:
  WorkerHostCall(event::CalledHost& called, const Slice& caller, Supervisor& supervisor,
                 WorkerId worker) noexcept
      : EncodedHostCall(called.kind, caller, std::move(called.arguments)),
        supervisor_(supervisor),
        worker_(worker) {}

  void answer() noexcept ISOPOOL_LOCKED override {
    WorkerProcess* const worker = supervisor_.find(worker_);
    if (worker == nullptr) return;
    if (worker->is_sandboxed()) worker->monitor->note_reply();
    worker->link.reply(*this);
  }

 private:
  Supervisor& supervisor_;
  WorkerId worker_;
};

}  // namespace

Collector::Collector(Scheduler& scheduler, Supervisor& supervisor, ActiveWorkers& active,
                     Dispatcher& pool_lane, ResultLoader& loader, Heap& heap)
    : links{heap, scheduler.user_threads},
      scheduler_(scheduler),
      supervisor_(supervisor),
      active_(active),
      pool_lane_(pool_lane),
      loader_(loader) {}

bool Collector::collect(Waiter* waiter) noexcept {
  // Sandboxed workers have no word in common to say that one has woken.
  if (pool_lane_.calls.queue().take_self_wakeup() || scheduler_.is_sandboxed()) active_.check_sleepers();
  bool has_news = false;
  bool has_sleepers = false;
  for (WorkerProcess& worker : active_.list()) {
    if (worker.link.is_damaged()) continue;
    // Read before the ring, so that the frames published before a request are dealt with before it.
    const bool has_request = worker.link.has_request();
    if (has_request || worker.link.has_news()) {
      // Only the fork server's word on a sandboxed worker's pid is believed, and that is on its way.
      if (worker.stage == WorkerProcess::Stage::forking && worker.is_sandboxed()) continue;
      has_news = true;
      read(worker, waiter);
      if (has_request && !worker.link.is_damaged()) answer(worker);
    }
    has_sleepers |= worker.link.is_asleep();
  }
  if (has_sleepers) active_.set_aside_sleepers();
  // Calls that workers have taken have made room, whether or not they are done.
  if (pool_lane_.lane.startable() != 0) scheduler_.note_change(pool_lane_.lane);
  return has_news;
}

[[gnu::flatten]] void Collector::read(WorkerProcess& worker, Waiter* waiter) noexcept {
  worker.link.read(links, [&]<class Event>(Ticket ticket, Event&& event) ISOPOOL_LOCKS_UNCHECKED {
    return accept(ticket, std::forward<Event>(event), worker, waiter);
  });
  loader_.flush();
  flush_stream();
  if (worker.is_sandboxed()) worker.monitor->follow();
  scheduler_.note_change(worker.dispatcher->lane);
  worker.may_be_stopped = false;
  active_.look_soon();
  if (worker.link.is_damaged()) supervisor_.kill(worker, KillReason::damaged);
}

template <class Event>
inline PostedCall* Collector::call_of(WorkerProcess& worker, Ticket ticket, Event& event) noexcept {
  CallTable& calls = worker.dispatcher->calls;
  PostedCall* const call = calls.find(ticket);
  if (call == nullptr || (call->owner > Claim::pending && call->owner != worker.claim())) return nullptr;
  if (worker.is_sandboxed() && !worker.monitor->admit(event, *call)) return nullptr;
  calls.set_owner(*call, worker.claim());
  worker.has_begun_a_task = true;
  return call;
}

inline void Collector::end_item(const PostedCall& call, WorkerProcess& worker) noexcept {
  if (!worker.item.start) return;
  if (!worker.is_sandboxed()) supervisor_.set_task_deadline(worker, worker.timed_state, never);
  close_attempt(call.slice, worker);
}

/// Every task comes this way, so all that is rare is elsewhere.
inline bool Collector::accept(Ticket ticket, const ValueRow& values, WorkerProcess& worker,
                              Waiter* waiter) noexcept {
  PostedCall* const call = call_of(worker, ticket, values);
  if (call == nullptr || values.count > call->slice.count) return false;

  end_item(*call, worker);
  CallTable& calls = worker.dispatcher->calls;
  if (call->slice.count != 1 && is_group(*call->slice.job)) {
    // The last item has the sum, and so is never in a row with others.
    if (values.count == call->slice.count) return false;
    CallTable::skip_items(*call, values.count);
  } else if (loader_.try_load_now(call->slice, values)) {
    calls.take_items(*call, values.count);
  } else {
    load_later(*call, values, calls, waiter);
  }
  return true;
}

[[gnu::noinline]] bool Collector::accept(Ticket ticket, CallEvent&& event, WorkerProcess& worker,
                                         Waiter* waiter) noexcept {
  PostedCall* const call = call_of(worker, ticket, event);
  if (call == nullptr) return false;
  CallTable& calls = worker.dispatcher->calls;
  const Job& job = *call->slice.job;
  StreamSink* const stream = stream_of(job);

  if (auto* const outcome = std::get_if<event::Outcome>(&event)) {
    if (is_group(job) && call->slice.count != 1 && !outcome->is_error) return false;
    end_item(*call, worker);
    Slice item = is_group(job) ? calls.close(*call) : calls.take_items(*call, 1);  // a failure ends a group
    item.count = 1;
    load_later(item, std::move(*outcome), waiter);
  } else if (auto* const emitted = std::get_if<event::Emitted>(&event)) {
    if (stream == nullptr) return false;
    if (stream != unflushed_) flush_stream();
    unflushed_ = stream;
    emitted->failure ? stream->fail(emitted->failure) : stream->add(std::move(emitted->payload));
  } else if (auto* const called = std::get_if<event::CalledHost>(&event)) {
    return pass_on(*called, call->slice, worker);
  } else if (const auto* const started = std::get_if<event::Started>(&event)) {
    worker.item.start = started->mark;
    if (!worker.is_sandboxed()) {
      supervisor_.set_task_deadline(worker, RunState(RunState::Phase::running, ticket, call->done),
                                    terms_of(job).time_limit(started->mark.time));
    }
    if (stream != nullptr) worker.link.set_flow(ticket, scheduler_.flow_of(job));
    scheduler_.note_start();
  } else if (const auto* const so_far = std::get_if<EmittedSoFar>(&event)) {
    if (stream == nullptr) return false;
    scheduler_.relief.note_full(job, {so_far->values, so_far->bytes});
  } else if (const auto* const load = std::get_if<LoadTime>(&event)) {
    if (!worker.item.start) return false;
    if (!worker.is_sandboxed())
      note_load(*load, terms_of(job), worker);  // there, loading counts towards the timeout
  } else if (const auto* const ended = std::get_if<event::Ended>(&event)) {
    worker.item.end = ended->mark;
  } else if (const auto* const cost = std::get_if<SliceCost>(&event)) {
    if (!is_batch(job) || cost->items != call->done + 1) return false;
    chunk_sizer_of(job)->observe(call->done + 1, std::chrono::nanoseconds(cost->nanoseconds));
  } else {
    if (worker.item.start) return false;  // the item has begun
    worker.dispatcher->give_back_refused(calls.close(*call).as_taken(), worker);
  }
  return true;
}

[[gnu::noinline]] bool Collector::accept(Ticket ticket, const WorkerEvent& event, WorkerProcess& worker,
                                         Waiter* /*waiter*/) noexcept {
  if (const auto* const ready = std::get_if<event::Ready>(&event)) {
    supervisor_.note_ready(worker, worker.is_sandboxed() ? worker.pid : ready->pid, Clock::now());
  } else if (std::holds_alternative<event::Exiting>(event)) {
    return note_exit(worker);
  } else if (std::holds_alternative<event::Retiring>(event)) {
    if (!worker.is_sandboxed() || worker.id.is_dedicated() || std::exchange(worker.has_retired, true))
      return false;
    worker.share.tasks_left = 0;
    worker.dispatcher->take_back_beyond(1);
  } else if (const auto* const failed = std::get_if<event::InitializerFailed>(&event)) {
    if (worker.stage >= WorkerProcess::Stage::ready) return false;
    try {
      worker.initializer_failure.emplace(failed->message);
    } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): its exit code still tells of the failure
    }
  } else if (PostedCall* const call = worker.dispatcher->calls.find(ticket)) {
    worker.dispatcher->calls.inspect(*call);
  }
  return true;
}

/// A sandboxed worker that kept a call would have the time of its clean-up for that.
bool Collector::note_exit(WorkerProcess& worker) noexcept {
  if (worker.is_sandboxed()) worker.monitor->follow();
  supervisor_.note_exiting(worker, Clock::now());
  if (!worker.is_sandboxed()) return true;
  if (!worker.id.is_dedicated() && !worker.killed_in) worker.dispatcher->take_back_refused(worker);
  return worker.dispatcher->calls.open() == 0;
}

[[gnu::noinline]] void Collector::load_later(PostedCall& call, const ValueRow& values, CallTable& calls,
                                             Waiter* waiter) noexcept {
  for (std::uint32_t i = 0; i != values.count; ++i) {
    event::Outcome outcome;
    try {
      outcome.payload = Payload(values[i], {});
    } catch (...) {
      outcome.failure = serialization_failure("receive the result");
    }
    load_later(calls.take_items(call, 1), std::move(outcome), waiter);
  }
}

void Collector::load_later(const Slice& item, event::Outcome outcome, Waiter* waiter) noexcept {
  if (!outcome.failure)
    return loader_.load_later({item, outcome.is_error, std::move(outcome.payload)}, waiter);
  loader_.flush();
  scheduler_.settle(item, Status::failed, outcome.failure);
}

bool Collector::pass_on(event::CalledHost& called, const Slice& caller,
                        const WorkerProcess& worker) noexcept {
  loader_.flush();  // or the earlier items of its chunk would be held back with this one
  try {
    called.function->accept(std::make_unique<WorkerHostCall>(called, caller, supervisor_, worker.id),
                            scheduler_);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void Collector::note_load(LoadTime load, const TaskTerms& terms, WorkerProcess& worker) noexcept {
  ItemRecord& item = worker.item;
  item.is_loading = load.nanoseconds == LoadTime::unfinished;
  if (!item.is_loading) item.load_time += std::chrono::nanoseconds(load.nanoseconds);
  const Deadline limit = item.is_loading ? std::min(deadline_after(supervisor_.load_limit()), terms.deadline)
                                         : terms.time_limit(item.start->time + item.load_time);
  supervisor_.set_task_deadline(worker, worker.timed_state, limit);
}

/// Its job is not released before the lock is let go, even if it has been settled meanwhile.
void Collector::flush_stream() noexcept {
  if (unflushed_ != nullptr) std::exchange(unflushed_, nullptr)->flush(scheduler_.deferred.callbacks);
}

[[gnu::noinline]] const TaskReport* Collector::close_attempt(const Slice& slice,
                                                             WorkerProcess& worker) noexcept {
  TaskReport* const report = open_report(*slice.job, slice.first);
  if (report != nullptr) {
    worker.item.fill(*report, terms_of(*slice.job).captures_output);
    report->worker_index = worker.id.index;
    report->pid = worker.pid;
  }
  worker.item.start = worker.item.end = std::nullopt;
  worker.item.load_time = {};
  return report;
}

void Collector::answer(WorkerProcess& worker) noexcept {
  try {
    if (std::optional request = worker.link.serve_request(links))
      allocations.push_back({worker.id, std::move(*request)});
  } catch (const std::bad_alloc&) {
    worker.link.grant({}, nullptr, ENOMEM, links);
  }
}

}  // namespace isopool::detail
