#include "worker/ring_emitter.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <thread>

#include "channel/record.hpp"
#include "codec/flow_bytes.hpp"
#include "os/fork.hpp"
#include "os/glibc.hpp"
#include "os/spinner.hpp"

namespace isopool::detail {

RingEmitter::RingEmitter(ParentLink& link, RemoteHeap& heap, DescriptorSender& descriptors, Ticket ticket,
                         SaveValue save) noexcept
    : link_(link), heap_(heap), ticket_(ticket), save_(save), epoch_(os::process_epoch()) {
  writer_.descriptor_sender = &descriptors;
}

bool RingEmitter::await_room() {
  Clock::time_point first_sleep = never;
  bool has_told_parent = false;
  for (os::Spinner spinner; is_open_;) {
    const std::uint32_t changes = link_.mailbox.flow_changes();
    const StreamFlow flow = link_.mailbox.flow_for(ticket_);
    if (flow.mode != StreamFlow::Mode::closed && flow.has_room(values_, bytes_)) return true;
    if (flow.mode == StreamFlow::Mode::refuse) link_.publish({FrameKind::cut_short, ticket_});
    if (flow.mode != StreamFlow::Mode::wait) is_open_ = false;
    link_.wake_parent_for_results();  // the first flow comes in answer to the `started` frame
    if (!is_open_ || spinner.spin()) continue;

    const Clock::time_point now = Clock::now();
    first_sleep = std::min(first_sleep, now);
    if (!has_told_parent && now - first_sleep >= emit_patience && is_whole_task_waiting(now - first_sleep)) {
      link_.publish(FrameKind::full, ticket_, EmittedSoFar{values_, bytes_});
      link_.wake_parent_for_results();
      has_told_parent = true;
    }
    const auto pause = std::clamp<Clock::duration>(now - first_sleep, emit_patience, longest_pause);
    link_.mailbox.await_flow_change(changes, has_told_parent ? never : now + pause);
  }
  return false;
}

/// While any other thread emits, the task's own may still return, and so end the stream.
bool RingEmitter::is_whole_task_waiting(Clock::duration waited) noexcept {
  const pid_t self = os::thread_id();
  if (self == ::getpid()) return true;
  if (link_.is_sandboxed()) {
    // There is no /proc to tell a wait from a sleep. By now this looks only once a second.
    const os::OtherThreadsUsage before = std::exchange(others_usage_, os::OtherThreadsUsage::now());
    return waited > 2 * longest_pause && others_usage_.is_idle_since(before);
  }
  try {
    const auto before = std::exchange(other_threads_, os::find_stuck_threads(::getpid(), std::array{self}));
    return before && before == other_threads_;
  } catch (const std::exception&) {
    return false;
  }
}

bool RingEmitter::emit(void* value, bool /*may_move*/) {
  if (os::process_epoch() != epoch_) return false;  // a task's child does not have the ring
  const std::lock_guard lock(link_.task_mutex);
  if (!await_room()) return false;
  try {
    save_(writer_, value);
    heap_.detach_arrays(writer_.attachments());
  } catch (const std::bad_alloc&) {
    writer_.clear();
    throw;
  } catch (...) {
    writer_.clear();
    std::rethrow_exception(serialization_failure("serialize an emitted value"));
  }
  std::uint64_t size = writer_.size();
  if (writer_.holds_shared_memory()) {
    // Holds its extents until after the frame is published; the parent reads that before any release.
    const Payload payload = writer_.finish();
    size = flow_bytes(payload);
    encode_payload(payload, record_);
    link_.publish({FrameKind::emitted_record, ticket_, std::as_bytes(std::span(record_))});
  } else {
    link_.publish({FrameKind::emitted, ticket_, writer_.bytes()});
    writer_.clear();
  }
  ++values_;
  bytes_ += size;
  link_.wake_parent_for_results();
  return true;
}

void RingEmitter::close() noexcept {
  is_open_ = false;
  // Another thread may be waiting for room. Only the parent can change the word, so one wake-up could be
  // missed.
  while (!link_.task_mutex.try_lock()) {
    link_.mailbox.interrupt_flow_wait();
    std::this_thread::sleep_for(std::chrono::microseconds(50));  // or it may be in a long host call
  }
  link_.task_mutex.unlock();
}

}  // namespace isopool::detail
