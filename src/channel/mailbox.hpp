// The memory that one worker shares with its parent. Each incarnation gets a fresh one, so nothing that a
// dead worker left half written is ever used again.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "channel/guarded_pages.hpp"
#include "channel/item_mark.hpp"
#include "channel/read_count.hpp"
#include "channel/record.hpp"
#include "channel/result_ring.hpp"
#include "channel/run_ring.hpp"
#include "channel/run_word.hpp"
#include "future/stream_sink.hpp"
#include "heap/heap.hpp"
#include "isopool/errors.hpp"
#include "os/futex.hpp"

namespace isopool::detail {

/// What a worker cannot do for itself. The parent reads the ring before it answers any of them.
struct Request {
  enum class Kind : std::uint8_t {
    read_ring,
    allocate_array,
    allocate_scratch,
    hold_array,
    release,
    identify_task,
    watch_array,   // the worker is to hear when it has been freed
    take_release,  // answered with one such array
    copy_in,       // answered with a copy in a sandboxed worker's window
  };

  Kind kind{};
  Region region{};  // to allocate, only its size; to identify a task, its serial is the offset
};

struct Answer {
  Region region{};
  int error = 0;
};

/// The answer to a `host_call` frame.
struct HostReply {
  enum class Kind : std::uint8_t {
    value,         // the result's bytes, and none for a post
    value_record,  // a PayloadRecord. The worker now holds all that it names.
    error_record,  // the same of an exception
    out_of_memory,
  };

  Kind kind{};
  Bytes bytes{};
};

/// What the parent asks of a slice that has been taken. Each includes the one before it.
enum class StopRequest : std::uint8_t { none, return_rest, stop };

/// Innermost first. The count rises as frames are found, since the search may itself crash.
struct CrashTrace {
  struct Frame {
    std::uintptr_t address;
    std::uintptr_t module_begin;  // the rest stays zero unless the module is found
    std::uint64_t build_id;
    std::array<char, longest_module_name + 1> file_name;
  };

  /// One that a seccomp filter has trapped.
  struct SystemCall {
    std::uint32_t architecture;  // zero if there was none
    std::int32_t number;
  };

  std::atomic<std::uint32_t> count;
  std::atomic<std::uint32_t> is_from_outside;  // another process sent the signal
  std::atomic<std::uint32_t> is_deadlocked;    // the worker has ended itself, when asked if it was
  std::atomic<std::uint64_t> peak_memory;
  SystemCall trapped_call;
  std::array<Frame, 64> frames;
};

/// Written by the parent, and read-only in the worker.
struct MailboxControl {
  alignas(cache_line) SharedWord consumed;
  SharedWord run_consumed;
  /// Counts the stops, kills and retirements that were asked for. A run of items looks only at this.
  alignas(cache_line) std::atomic<std::uint32_t> requests;
  SharedWord stop;         // a ticket, and below it the StopRequest for its slice
  os::FutexWord wakes;     // counts the times that the worker was woken
  os::FutexWord answered;  // counts answers
  Answer answer;
  std::atomic<bool> is_to_exit;
  std::atomic<bool> is_to_retire;
  std::atomic<bool> has_releases;  // an array that the worker watches has been freed
  alignas(cache_line) PerStream<ReadCount> output_counts;
  alignas(cache_line)
      SharedWord flow_ticket;  // one more than that of the stream which the next three are for
  SharedWord flow_values;
  SharedWord flow_bytes;
  std::atomic<StreamFlow::Mode> flow_mode;
  os::FutexWord flow_changes;
  std::array<std::byte, std::size_t{48} << 10> task_id;  // a TaskIdentity, in the answer to `identify_task`
  alignas(cache_line) os::FutexWord replies;             // counts HostReplies. A small one shares this line.
  HostReply::Kind reply_kind;
  std::size_t reply_size;
  std::array<std::byte, largest_record> reply;
};

/// Written by the worker, and by whatever its tasks do.
struct MailboxStatus {
  alignas(cache_line) SharedWord run;    // a scrambled RunState
  alignas(cache_line) SharedWord asked;  // scrambled: counts requests
  SharedWord sleeping_on;                // scrambled: `wakes`, while the worker sleeps and has not been woken
  Request request;
  alignas(cache_line) SharedWord spinning_for;  // scrambled: the count of replies that needs no wake-up
  CrashTrace crash;
  ResultRingLayout ring;
  RunRingLayout runs;
};

using MailboxPages = GuardedPages<MailboxControl, MailboxStatus>;

/// The parent's end. It trusts nothing that it reads.
class ParentMailbox {
 public:
  explicit ParentMailbox(const os::Descriptor& file);
  [[nodiscard]] static os::Descriptor create_file();

  [[nodiscard]] ResultRingReader& ring() noexcept { return ring_; }
  [[nodiscard]] RunReader& runs() noexcept { return runs_; }

  [[nodiscard]] bool is_asleep() const noexcept { return status_.sleeping_on.load() == scramble(wakes_); }
  void wake() noexcept;
  /// The worker then ends in order, once it finds the queue empty.
  void ask_to_exit() noexcept;
  /// The worker then takes no call that is posted later, and ends in order once it is awake and idle.
  void ask_to_retire() noexcept {
    control_.is_to_retire.store(true);
    ++control_.requests;
  }
  /// A worker that is not asleep after this sees it before it sleeps.
  void set_has_releases(bool has_any) noexcept { control_.has_releases.store(has_any); }

  [[nodiscard]] bool has_request() const noexcept {
    return status_.asked.load() == scramble(requests_taken_ + 1) && !owes_answer_;
  }
  /// The worker then waits for `answer()`.
  [[nodiscard]] Request take_request() noexcept {
    ++requests_taken_;
    owes_answer_ = true;
    return status_.request;
  }
  void answer(const Answer& answer) noexcept;
  /// Goes before the answer. False if it is too long.
  [[nodiscard]] bool set_task_id(Bytes id) noexcept;

  /// The worker waits for one at a time.
  void reply(const HostReply& reply) noexcept;

  /// Requests for a later ticket replace those for an earlier one, which the worker has finished.
  void request_stop(Ticket ticket, StopRequest request) noexcept;

  [[nodiscard]] std::optional<RunState> run_state() const noexcept {
    return RunState::read(status_.run.load());
  }
  /// True if the worker was still in that state. It then starts no other call.
  [[nodiscard]] bool mark_killed(RunState expected) noexcept;
  /// The same, whatever state it is in.
  void mark_killed() noexcept;

  [[nodiscard]] ReadCount& output_count(std::size_t stream) noexcept {
    return control_.output_counts[stream];
  }
  /// Says how far the stream that the worker is running may go.
  void set_flow(Ticket ticket, const StreamFlow& flow) noexcept;

  /// Call these five only after the worker's death.
  [[nodiscard]] std::size_t peak_memory_at_crash() const noexcept { return status_.crash.peak_memory; }
  [[nodiscard]] std::span<const CrashTrace::Frame> crash_frames() const noexcept;
  [[nodiscard]] CrashTrace::SystemCall trapped_call() const noexcept { return status_.crash.trapped_call; }
  [[nodiscard]] bool says_deadlocked() const noexcept { return status_.crash.is_deadlocked != 0; }
  [[nodiscard]] bool was_signalled_from_outside() const noexcept {
    return status_.crash.is_from_outside != 0;
  }

 private:
  MailboxPages pages_;
  MailboxControl& control_ = pages_.parent_part();
  MailboxStatus& status_ = pages_.worker_part();
  ResultRingReader ring_;
  RunReader runs_;
  std::uint32_t wakes_ = 1;
  std::uint32_t requests_taken_ = 0;
  bool owes_answer_ = false;  // a worker that does not wait for it is not heard
  std::uint32_t replies_ = 0;
};

/// The worker's end.
class WorkerMailbox {
 public:
  explicit WorkerMailbox(const os::Descriptor& file, Protection protection = Protection::against_accidents);

  [[nodiscard]] ResultRingWriter& ring() noexcept { return ring_; }
  [[nodiscard]] RunWriter& runs() noexcept { return runs_; }
  [[nodiscard]] CrashTrace& crash_trace() noexcept { return status_.crash; }

  /// False if the worker has been marked as killed, or its run word is damaged.
  [[nodiscard]] bool try_enter(RunState next) noexcept {
    Word expected = std::exchange(run_, next.scrambled());
    return status_.run.compare_exchange_strong(expected, run_);
  }
  /// Whether the last state that this worker entered was that of a running item.
  [[nodiscard]] bool is_running() const noexcept {
    const std::optional<RunState> state = RunState::read(run_);
    return state && state->phase() == RunState::Phase::running;
  }
  [[nodiscard]] bool is_marked_killed() const noexcept {
    const std::optional<RunState> state = RunState::read(status_.run.load());
    return state && state->phase() == RunState::Phase::killed;
  }
  [[nodiscard]] const std::atomic<std::uint32_t>& requests() const noexcept { return control_.requests; }

  [[nodiscard]] StopRequest stop_request_for(Ticket ticket) const noexcept {
    const Word word = control_.stop.load(std::memory_order_relaxed);
    return word >> 2 == ticket ? static_cast<StopRequest>(word & 3) : StopRequest::none;
  }

  [[nodiscard]] bool is_to_exit() const noexcept { return control_.is_to_exit.load(); }
  [[nodiscard]] bool is_to_retire() const noexcept { return control_.is_to_retire.load(); }
  [[nodiscard]] bool has_releases() const noexcept { return control_.has_releases.load(); }
  [[nodiscard]] Bytes task_id() const noexcept { return control_.task_id; }

  [[nodiscard]] const ReadCount& output_count(std::size_t stream) const noexcept {
    return control_.output_counts[stream];
  }

  /// Allows nothing until the parent has set one for that ticket.
  [[nodiscard]] StreamFlow flow_for(Ticket ticket) const noexcept {
    if (control_.flow_ticket.load() != ticket + 1) return {};
    return {control_.flow_values.load(), control_.flow_bytes.load(), control_.flow_mode.load()};
  }
  /// Read this before the flow, and wait with it afterwards.
  [[nodiscard]] std::uint32_t flow_changes() const noexcept { return control_.flow_changes.load(); }
  void interrupt_flow_wait() const noexcept { os::futex_wake(control_.flow_changes, os::FutexScope::shared); }
  void await_flow_change(std::uint32_t seen, Deadline deadline) const noexcept {
    os::futex_wait(control_.flow_changes, seen, os::FutexScope::shared, deadline);
  }

  /// Sleeps until the deadline or the parent's next `wake()`, unless `has_work()` is true once the parent can
  /// see that. Returns whether the parent has woken it.
  template <class Predicate>
  [[nodiscard]] bool sleep_unless(Predicate has_work, Deadline deadline = never) {
    const std::uint32_t wakes = control_.wakes.load();
    status_.sleeping_on.store(scramble(wakes));
    if (!has_work()) os::futex_wait(control_.wakes, wakes, os::FutexScope::shared, deadline);
    if (control_.wakes.load() != wakes) return true;
    status_.sleeping_on.store(0);
    return false;
  }
  /// A task's other threads ask this before they make a request.
  [[nodiscard]] bool is_asleep() const noexcept {
    return status_.sleeping_on.load() == scramble(control_.wakes.load());
  }

  /// One request at a time. The caller wakes the parent between the two steps.
  void ask(const Request& request) noexcept;
  [[nodiscard]] Answer await_answer() noexcept;

  /// Waits for the next reply, which lasts until the worker asks for another. Calls `wake_parent` unless that
  /// comes at once.
  [[nodiscard]] HostReply await_reply(const std::function<void()>& wake_parent) noexcept;

 private:
  MailboxPages pages_;
  MailboxControl& control_ = pages_.parent_part();
  MailboxStatus& status_ = pages_.worker_part();
  ResultRingWriter ring_;
  RunWriter runs_;
  Word run_ = RunState(RunState::Phase::idle).scrambled();
  std::uint32_t asked_ = 0;
  std::uint32_t replies_ = 0;
};

}  // namespace isopool::detail
