#include "process/collector.hpp"

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <cstring>

#include "codec/code_id.hpp"
#include "heap/descriptor_extent.hpp"
#include "isopool/errors.hpp"
#include "os/spinner.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail {
namespace {

/// Nothing if the frame has another size.
template <class T>
std::optional<T> content_of(const Frame& frame) noexcept {
  if (frame.bytes.size() != sizeof(T)) return std::nullopt;
  return Reader(frame.bytes).read<T>();
}

auto find_released(WorkerProcess& worker) noexcept {
  return std::ranges::find_if(worker.watched, [](const auto& array) { return array.second.expired(); });
}

}  // namespace

Collector::Collector(Scheduler& scheduler, Supervisor& supervisor, Dispatcher& dispatcher,
                     ResultLoader& loader, Heap& heap)
    : scheduler_(scheduler),
      supervisor_(supervisor),
      dispatcher_(dispatcher),
      calls_(dispatcher.calls()),
      loader_(loader),
      heap_(heap) {
  calls_.queue().request_wakeup();
}

void Collector::begin_polling() noexcept {
  if (pollers_++ != 0) return calls_.queue().renew_look();
  calls_.queue().cancel_wakeup();
  second_look_ = never;
}

void Collector::end_polling(Waiter* waiter) noexcept {
  assert(pollers_ > 0);
  if (--pollers_ != 0) return;
  // Whatever was published before the request could be seen is read here.
  calls_.queue().request_wakeup();
  collect(waiter);
  if (calls_.has_chunks()) second_look_ = Clock::now() + longest_pause;
}

bool Collector::look_again(Clock::time_point now) noexcept {
  if (now >= second_look_) second_look_ = never;
  return collect();
}

bool Collector::is_saturated() noexcept {
  constexpr std::chrono::milliseconds proof{1};
  if (calls_.open() < static_cast<std::size_t>(scheduler_.max_workers())) return false;
  const Clock::time_point now = Clock::now();
  busy_since_ = std::min(busy_since_, now);
  return now - busy_since_ >= proof;
}

Collector::Pause Collector::pause_for_waiter() noexcept {
  constexpr std::chrono::microseconds straight_back{50};
  constexpr std::size_t plenty = 8;  // calls a worker, so that none runs dry while two threads wake
  const auto workers = static_cast<std::size_t>(scheduler_.max_workers());
  if (calls_.open() <= workers) return Pause::none;
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_wait_, now) > straight_back) return Pause::none;
  return calls_.open() >= plenty * workers && is_saturated() ? Pause::sleep : Pause::yield;
}

std::optional<Collector::Nap> Collector::take_nap(Waiter* waiter) noexcept {
  if (!dispatcher_.workers().take_rare_wakeup() || pollers_ != 1) return std::nullopt;
  const os::FutexWord& word = calls_.queue().waiter_wakes();
  const Nap nap{&word, word.load()};
  calls_.queue().request_waiter_wakeup();
  if (!collect(waiter)) return nap;
  end_nap();
  return std::nullopt;
}

void Collector::Nap::sleep_until(Deadline deadline) const noexcept {
  os::futex_wait(*word, seen, os::FutexScope::shared,
                 std::min(deadline, Clock::now() + os::Spinner::patience));
}

bool Collector::collect(Waiter* waiter) noexcept {
  bool has_news = false;
  bool has_sleepers = false;
  for (WorkerProcess* const worker : dispatcher_.workers().list()) {
    if (worker->has_damaged_ring) continue;
    // Read before the ring, so that the frames published before a request are dealt with before it.
    const bool has_request = worker->mailbox.has_request();
    if (has_request || worker->mailbox.ring().has_news() || worker->mailbox.runs().has_news()) {
      has_news = true;
      read_ring(*worker, waiter);
      if (has_request && !worker->has_damaged_ring) answer(*worker);
    }
    has_sleepers |= worker->mailbox.is_asleep();
  }
  if (has_sleepers) dispatcher_.workers().set_aside_sleepers();
  if (calls_.open() < static_cast<std::size_t>(scheduler_.max_workers())) busy_since_ = never;
  if (has_news || scheduler_.waiting() != 0) dispatcher_.dispatch();
  return has_news;
}

void Collector::read_ring(WorkerProcess& worker, Waiter* waiter) noexcept {
  using Outcome = ResultRingReader::Outcome;
  if (worker.has_damaged_ring) return;
  ResultRingReader& ring = worker.mailbox.ring();
  Frame frame;
  Outcome outcome = ring.refresh(*frame_buffer_) ? ring.next(frame) : Outcome::damaged;
  while (outcome == Outcome::frame && accept(frame, worker, waiter)) outcome = ring.next(frame);
  if (outcome == Outcome::empty && worker.mailbox.runs().is_open()) {
    // Behind a newer frame, the mark may belong to a later run.
    const Word mark = worker.mailbox.runs().mark();
    if (!ring.has_news() && !read_run(worker, mark, waiter)) outcome = Outcome::damaged;
  }
  loader_.flush();
  flush_stream();
  if (worker.actor) scheduler_.actors().note_change(*worker.actor);
  worker.may_be_stopped = false;
  if (outcome == Outcome::empty) return;
  worker.has_damaged_ring = true;
  supervisor_.kill(worker, KillReason::damaged);
}

/// Every task comes this way, so all that is rare is elsewhere.
inline bool Collector::accept(const Frame& frame, WorkerProcess& worker, Waiter* waiter) noexcept {
  if (frame.kind > FrameKind::returned) return accept_notice(frame, worker);
  CallTable& calls = calls_of(worker);
  PostedCall* const call = calls.find(frame.ticket);
  if (call == nullptr || (call->owner > Claim::pending && call->owner != worker.claim())) return false;
  calls.set_owner(*call, worker.claim());
  worker.has_begun_a_task = true;
  if (frame.kind > FrameKind::cut_short) return accept_progress(frame, *call, worker);
  if (frame.kind > FrameKind::error_record) return accept_emitted(frame, *call->slice.job, worker);

  supervisor_.clear_task_deadline(worker);
  if (worker.item.start) close_attempt(call->slice, worker);
  if (frame.kind == FrameKind::value) {
    accept_values(*call, {frame.bytes}, worker, waiter);
  } else {
    load_later(frame, calls.take_items(*call, 1), worker, waiter);
  }
  return true;
}

inline void Collector::accept_values(PostedCall& call, const ValueRow& values, const WorkerProcess& worker,
                                     Waiter* waiter) noexcept {
  CallTable& calls = calls_of(worker);
  if (loader_.try_load_now(call.slice, values)) {
    calls.take_items(call, values.count);
    return;
  }
  for (std::uint32_t i = 0; i != values.count; ++i)
    load_later({FrameKind::value, call.ticket, values[i]}, calls.take_items(call, 1), worker, waiter);
}

bool Collector::read_run(WorkerProcess& worker, Word mark, Waiter* waiter) noexcept {
  RunReader& runs = worker.mailbox.runs();
  PostedCall* const call = calls_of(worker).find(runs.ticket());
  if (call == nullptr || !runs.refresh(mark, *run_buffer_)) return false;
  while (const std::optional<RunReader::Results> results = runs.next()) {
    if (results->row.count >= call->slice.count) return false;  // the last item is never in a run
    accept_values(*call, results->row, worker, waiter);
    if (!results->next_start) continue;
    const Clock::time_point start{Clock::duration(*results->next_start)};
    if (start < at_once) return false;
    note_start(*call, {start}, worker);
  }
  return runs.is_exhausted();
}

void Collector::note_start(const PostedCall& call, const ItemMark& start, WorkerProcess& worker) noexcept {
  worker.item.start = start;
  supervisor_.set_task_deadline(worker, RunState(RunState::Phase::running, call.ticket, call.done),
                                time_limit(*call.slice.job, start.time));
}

bool Collector::accept_emitted(const Frame& frame, const Job& job, const WorkerProcess& worker) noexcept {
  StreamSink* const stream = stream_of(job);
  if (stream == nullptr) return false;
  if (stream != unflushed_) flush_stream();
  unflushed_ = stream;
  try {
    if (frame.kind == FrameKind::cut_short) {
      stream->fail(stream_cut_short());
    } else {
      stream->add(frame.kind == FrameKind::emitted ? Payload(frame.bytes, {})
                                                   : unpack(decode_payload(frame.bytes), worker));
    }
  } catch (...) {
    stream->fail(serialization_failure("receive an emitted value"));
  }
  return true;
}

/// Its job is not released before the lock is let go, even if it has been settled meanwhile.
void Collector::flush_stream() noexcept {
  if (unflushed_ != nullptr) std::exchange(unflushed_, nullptr)->flush(scheduler_.deferred().callbacks);
}

bool Collector::accept_notice(const Frame& frame, WorkerProcess& worker) noexcept {
  switch (frame.kind) {
    case FrameKind::ready: {
      const std::optional pid = content_of<pid_t>(frame);
      if (pid) supervisor_.note_ready(worker, *pid, Clock::now());
      return pid.has_value();
    }
    case FrameKind::exiting:
      supervisor_.note_exiting(worker, Clock::now());
      return true;
    case FrameKind::initializer_failed:
      try {
        worker.initializer_failure.emplace(reinterpret_cast<const char*>(frame.bytes.data()),
                                           frame.bytes.size());
      } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): its exit code still tells of the failure
      }
      return true;
    case FrameKind::damaged_claim:
      if (PostedCall* const call = calls_of(worker).find(frame.ticket)) calls_of(worker).inspect(*call);
      return true;
    default:
      return false;
  }
}

bool Collector::accept_progress(const Frame& frame, PostedCall& call, WorkerProcess& worker) noexcept {
  const Job& job = *call.slice.job;
  switch (frame.kind) {
    case FrameKind::run_begins: {
      const std::optional start = content_of<RunStart>(frame);
      return start && worker.mailbox.runs().begin(call.ticket, *start);
    }
    case FrameKind::run_ends: {
      const std::optional mark = content_of<Word>(frame);
      const bool is_sound = mark && worker.mailbox.runs().is_open() && read_run(worker, *mark, nullptr);
      worker.mailbox.runs().end();
      return is_sound;
    }
    case FrameKind::started: {
      const std::optional start = content_of<ItemMark>(frame);
      if (!start || start->time < at_once) return false;
      note_start(call, *start, worker);
      if (stream_of(job) != nullptr) worker.mailbox.set_flow(call.ticket, scheduler_.flow_of(job));
      scheduler_.note_start();
      return true;
    }
    case FrameKind::ended:
      worker.item.end = content_of<ItemMark>(frame);
      return worker.item.end.has_value();
    case FrameKind::timing: {
      const std::optional cost = content_of<SliceCost>(frame);
      if (!cost || chunk_sizer_of(job) == nullptr || cost->items != call.done + 1) return false;
      chunk_sizer_of(job)->observe(call.done + 1, std::chrono::nanoseconds(cost->nanoseconds));
      return true;
    }
    case FrameKind::returned:
      scheduler_.give_back(calls_of(worker).close(call).as_taken());
      return true;
    default:
      return false;
  }
}

const TaskReport* Collector::close_attempt(const Slice& slice, WorkerProcess& worker) noexcept {
  TaskReport* const report = open_report(*slice.job, slice.first);
  if (report != nullptr) {
    worker.item.fill(*report, captures_output(*slice.job));
    report->worker_index = std::max(worker.id.index, -1);
    report->pid = worker.pid;
  }
  worker.item.start = worker.item.end = std::nullopt;
  return report;
}

void Collector::load_later(const Frame& frame, const Slice& item, const WorkerProcess& worker,
                           Waiter* waiter) noexcept {
  const bool is_bare = frame.kind == FrameKind::value;
  try {
    Payload payload = is_bare ? Payload(frame.bytes, {}) : unpack(decode_payload(frame.bytes), worker);
    loader_.load_later({item, frame.kind == FrameKind::error_record, std::move(payload)}, waiter);
  } catch (...) {
    loader_.flush();
    scheduler_.settle(item, Status::failed, serialization_failure("receive the result"));
  }
}

Payload Collector::unpack(const PayloadRecord& record, const WorkerProcess& worker) const {
  std::vector<Attachment> arrays;
  for (std::size_t i = 0; i != record.arrays.size(); ++i) {
    const ArrayName name = record.arrays[i];
    if (names_descriptor(name.region())) {
      const auto hold = worker.holds.find(name.region().offset);
      arrays.push_back({hold != worker.holds.end() ? hold->second : nullptr});
    } else {
      arrays.push_back({heap_.find_array(name.region()), name.writable()});
    }
    if (!arrays.back().extent) throw SerializationError("one of its SharedArrays has been freed");
  }
  if (record.scratch.size == 0) return {record.bytes, std::move(arrays)};
  const auto hold = worker.holds.find(record.scratch.offset);
  if (hold == worker.holds.end() || record.size > hold->second->region.size) {
    throw SerializationError("it is in memory that the worker does not hold");
  }
  return {hold->second, record.size, std::move(arrays)};
}

void Collector::answer(WorkerProcess& worker) noexcept {
  const auto [kind, region] = worker.mailbox.take_request();
  Answer reply;
  try {
    switch (kind) {
      case Request::Kind::allocate_array:
        return allocations_.push_back({worker.id, region.size, Use::array});
      case Request::Kind::allocate_scratch:
        return allocations_.push_back({worker.id, region.size, Use::scratch});
      case Request::Kind::hold_array:
        return grant(worker.id, heap_.find_array(region), ENOENT);
      case Request::Kind::release:
        if (auto hold = worker.holds.extract(region.offset)) loader_.free_later(std::move(hold.mapped()));
        break;
      case Request::Kind::identify_task: {
        Writer id;
        const TaskIdentity* const task = TaskIdentity::find(region.offset);
        if (task != nullptr) task->save(id);
        if (task == nullptr || !worker.mailbox.set_task_id(id.bytes())) reply.error = ENOENT;
        break;
      }
      case Request::Kind::watch_array:
        if (std::shared_ptr<Extent> array = heap_.find_array(region)) {
          array->tell_of_release(release_listener_);
          worker.watched[region.offset] = array;
        } else {
          reply.error = ENOENT;
        }
        break;
      case Request::Kind::take_release:
        if (const auto released = find_released(worker); released != worker.watched.end()) {
          reply.region.offset = released->first;
          worker.watched.erase(released);
        } else {
          reply.error = ENOENT;
        }
        worker.mailbox.set_has_releases(find_released(worker) != worker.watched.end());
        break;
      case Request::Kind::read_ring:
        break;
    }
  } catch (const std::bad_alloc&) {
    reply.error = ENOMEM;
  }
  worker.mailbox.answer(reply);
}

void Collector::announce_releases() noexcept {
  for (WorkerProcess& worker : supervisor_.workers()) {
    if (!worker.is_serving() || find_released(worker) == worker.watched.end()) continue;
    worker.mailbox.set_has_releases(true);
    dispatcher_.workers().wake(worker);
  }
}

Collector::Allocation Collector::take_allocation() noexcept {
  const Allocation allocation = allocations_.back();
  allocations_.pop_back();
  return allocation;
}

void Collector::grant(WorkerId id, std::shared_ptr<Extent> extent, int error) noexcept {
  WorkerProcess* const worker = supervisor_.find(id);
  if (worker == nullptr) return loader_.free_later(std::move(extent));
  try {
    if (extent) worker->holds.emplace(extent->region.offset, extent);
    worker->mailbox.answer(extent ? Answer{extent->region} : Answer{.error = error});
  } catch (const std::bad_alloc&) {
    worker->mailbox.answer({.error = ENOMEM});
  }
}

}  // namespace isopool::detail
