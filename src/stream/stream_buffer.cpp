#include "stream/stream_buffer.hpp"

#include <iterator>
#include <limits>
#include <new>
#include <utility>

#include "codec/flow_bytes.hpp"
#include "codec/payload_reader.hpp"
#include "future/out_of_memory.hpp"
#include "future/watched_wait.hpp"
#include "isopool/errors.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {
namespace {

/// Half the range, so that adding what has been read cannot overflow.
constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max() / 2;

StreamFlow capacity_for(const StreamType& type, std::optional<std::size_t> buffer_size) noexcept {
  if (buffer_size) return {std::min<std::uint64_t>(*buffer_size, unlimited), unlimited};
  return {type.hides_bytes ? 64U : 16'384U, std::uint64_t{4} << 20};
}

/// For a task in this process, which has emitted that much.
void sleep_for_room(const Wait& wait, FutureCore& task, const StreamFlow& emitted) {
  Wait briefly = wait;
  briefly.deadline = std::min(wait.deadline, Clock::now() + emit_patience);
  spin_on(briefly);
  if (sleep_on(briefly)) return;
  if (const std::shared_ptr<Backend> pool = task.pool()) {
    const Scheduler::Look look(scheduler_of(*pool));
    scheduler_of(*pool).relief.note_full(*task.job(), emitted);
  }
  sleep_idly(wait);
}

/// A callback must not run inside `emit`, since it may wait for the next value.
void hand_over(CallbackQueue& callbacks, FutureCore& task) noexcept {
  if (const std::shared_ptr<Backend> pool = callbacks.empty() ? nullptr : task.pool()) {
    try {
      scheduler_of(*pool).user_threads.start();
      scheduler_of(*pool).user_threads.take_callbacks(callbacks);
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): with no other thread, this one must do
    }
  }
  callbacks.run();
}

}  // namespace

StreamBuffer::StreamBuffer(const StreamType& type, std::optional<std::size_t> buffer_size) noexcept
    : type_(type), capacity_(capacity_for(type, buffer_size)) {}

StreamFlow StreamBuffer::bind(FutureCore& task) noexcept {
  task_ = &task;
  result_limit_ = task.job()->backend->result_limit();
  return capacity_;
}

void StreamBuffer::take_added() noexcept {
  try {
    if (!error_ && incoming_.empty()) {
      incoming_.swap(added_);
    } else if (!error_) {
      incoming_.insert(incoming_.end(), std::move_iterator(added_.begin()), std::move_iterator(added_.end()));
    }
  } catch (const std::bad_alloc&) {
    error_ = out_of_memory();
  }
  added_.clear();
}

void StreamBuffer::add(Payload value) noexcept {
  try {
    Value& added = added_.emplace_back();
    added.bytes = flow_bytes(value);
    added.payload = std::move(value);
  } catch (const std::bad_alloc&) {
    fail(out_of_memory());
  }
}

void StreamBuffer::fail(const std::exception_ptr& error) noexcept {
  const os::LockGuard lock(mutex_);
  take_added();
  if (!error_) error_ = error;
}

void StreamBuffer::end(const std::exception_ptr& error, CallbackQueue& to_run) noexcept {
  {
    const os::LockGuard lock(mutex_);
    take_added();
    if (!error_) error_ = error;
    has_ended_ = true;
    has_requests_ |= is_closed_;  // what came too late is to be freed
  }
  allowed_more_.notify();
  flush(to_run);
}

void StreamBuffer::flush(CallbackQueue& to_run) noexcept {
  {
    const os::LockGuard lock(mutex_);
    take_added();
    if (has_requests_) serve_later(to_run);
  }
  arrived_.notify();
}

void StreamBuffer::serve_later(CallbackQueue& to_run) noexcept {
  try {
    auto serving = make_callback([this, task = CoreRef(task_)](CallbackQueue& later) { serve(later); });
    serving->is_urgent = true;
    to_run.push_front(std::move(serving));
    has_requests_ = false;
  } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): the next flush or read serves them
  }
}

void StreamBuffer::allow(const StreamFlow& flow) noexcept {
  {
    const os::LockGuard lock(mutex_);
    allowed_.raise_to(flow);
  }
  allowed_more_.notify();
}

void StreamBuffer::set_time_limit(Deadline limit) noexcept {
  const os::LockGuard lock(mutex_);
  time_limit_ = limit;
}

/// On success the place is this thread's.
bool StreamBuffer::await_room() {
  for (;;) {
    Wait wait = allowed_more_.watch();
    StreamFlow emitted;
    CoreRef task;
    {
      const os::LockGuard lock(mutex_);
      if (has_ended_ || error_ || allowed_.mode == StreamFlow::Mode::closed || has_passed(time_limit_))
        return false;
      if (allowed_.has_room(emitted_.values, emitted_.bytes)) {
        ++emitted_.values;
        return true;
      }
      if (allowed_.mode == StreamFlow::Mode::refuse) {
        error_ = stream_cut_short();
        return false;
      }
      wait.deadline = time_limit_;
      emitted = emitted_;
      task = task_;  // it has not ended, so it is alive
    }
    sleep_for_room(wait, *task, emitted);
  }
}

bool StreamBuffer::emit(void* value, bool may_move) {
  if (!await_room()) return false;
  Value kept;
  try {
    kept.object = type_.keep(value, may_move, kept.bytes);
  } catch (...) {
    {
      const os::LockGuard lock(mutex_);
      --emitted_.values;
    }
    allowed_more_.notify();
    throw;
  }
  CallbackQueue to_run;
  CoreRef task;
  {
    const os::LockGuard lock(mutex_);
    if (has_ended_ || error_) return false;
    emitted_.bytes += incoming_.emplace_back(std::move(kept)).bytes;
    if (std::exchange(has_requests_, false)) task = task_;  // it has not ended, so it is alive
  }
  arrived_.notify();
  if (!task) return true;
  serve(to_run);
  hand_over(to_run, *task);
  return true;
}

bool StreamBuffer::can_read() noexcept {
  if (position_ != reading_.size()) return true;
  reading_.clear();
  position_ = 0;
  const os::LockGuard lock(mutex_);
  reading_.swap(incoming_);
  if (!reading_.empty() || has_ended_ || error_) return true;
  has_requests_ = !requests_.empty();
  return false;
}

StreamReader::Read StreamBuffer::take(void* slot) noexcept {
  if (position_ == reading_.size()) {
    const os::LockGuard lock(mutex_);
    return {error_, true};
  }
  const Value value = std::move(reading_[position_++]);
  ++read_.values;
  read_.bytes += value.bytes;
  // Telling the pool takes its lock, so a large buffer does it in steps.
  constexpr std::uint64_t steps = 64;
  if (read_.values - granted_.values > capacity_.values / steps ||
      read_.bytes - granted_.bytes > capacity_.bytes / steps) {
    granted_ = read_;
    has_flow_to_send_.store(true, std::memory_order_relaxed);
  }
  try {
    if (value.object) {
      type_.take(slot, value.object.get());
    } else {
      PayloadReader reader(value.payload, result_limit_, type_.copies_at_once);
      type_.load(slot, *reader);
    }
    return {};
  } catch (...) {
    return {value.object ? current_error() : serialization_failure("deserialize an emitted value")};
  }
}

void StreamBuffer::send_flow() noexcept {
  if (!has_flow_to_send_.load(std::memory_order_relaxed) || task_->is_inherited()) return;
  StreamFlow flow;
  {
    const os::LockGuard lock(reading_mutex_);
    has_flow_to_send_.store(false, std::memory_order_relaxed);
    flow = {granted_.values + capacity_.values, granted_.bytes + capacity_.bytes};
  }
  if (const std::shared_ptr<Backend> pool = task_->pool()) pool->raise_flow(*task_->job(), flow);
}

void StreamBuffer::serve_locked(CallbackQueue& to_run) noexcept {
  for (; !requests_.empty() && can_read(); requests_.pop_front()) {
    const Request& request = requests_.front();
    if (!request.future->try_start()) continue;  // it was cancelled
    const std::exception_ptr error = take(request.slot).error;
    request.future->settle(error ? Status::failed : Status::succeeded, error, to_run);
  }
}

void StreamBuffer::serve(CallbackQueue& to_run) noexcept {
  bool is_closed = false;
  {
    const os::LockGuard lock(mutex_);
    is_closed = is_closed_;
  }
  if (is_closed) return discard(to_run);
  {
    const os::LockGuard lock(reading_mutex_);
    serve_locked(to_run);
  }
  send_flow();
}

StreamReader::Read StreamBuffer::read(void* slot) {
  reader_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  for (;;) {
    const Wait wait = arrived_.watch();
    CallbackQueue to_run;
    std::optional<StreamReader::Read> outcome;
    {
      const os::LockGuard lock(reading_mutex_);
      serve_locked(to_run);
      if (requests_.empty() && can_read()) outcome = take(slot);
    }
    send_flow();
    if (!to_run.empty()) to_run.run();
    if (outcome) return std::move(*outcome);
    Goals goals(Goals::Need::any, [this](Goals& list) { list.add(*task_); });
    WatchedWait("the next value of a stream", goals).sleep(wait, task_->pool().get());
  }
}

void StreamBuffer::read_later(FutureCore& future, void* slot) {
  reader_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  future.origin()->source = task_;  // `close()` cancels the future before the reader lets go of that
  CallbackQueue to_run;
  {
    const os::LockGuard lock(reading_mutex_);
    // A reader that keeps asking and cancelling must not pile up requests.
    while (!requests_.empty() && requests_.back().future->is_settled()) requests_.pop_back();
    requests_.push_back({nullptr, slot});
    requests_.back().future.reset(&future);
    serve_locked(to_run);
  }
  send_flow();
  to_run.run();
}

void StreamBuffer::close() noexcept {
  {
    const os::LockGuard lock(mutex_);
    is_closed_ = true;
  }
  if (const std::shared_ptr<Backend> pool = task_->pool()) {
    pool->raise_flow(*task_->job(), {.mode = StreamFlow::Mode::closed});
    pool->interrupt(*task_->job(), Interruption::stop);
  }
  CallbackQueue to_run;
  discard(to_run);
  to_run.run();
}

void StreamBuffer::discard(CallbackQueue& to_run) noexcept {
  // Destroyed after the locks.
  std::vector<Value> unread;
  std::vector<Value> unswapped;
  const os::LockGuard reading(reading_mutex_);
  unread.swap(reading_);
  position_ = 0;
  {
    const os::LockGuard lock(mutex_);
    unswapped.swap(incoming_);
  }
  for (; !requests_.empty(); requests_.pop_front()) requests_.front().future->try_cancel(to_run);
}

}  // namespace isopool::detail
