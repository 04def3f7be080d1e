// The parent's end of all that it shares with one worker. No other code reads a worker's bytes: this copies
// them, checks their sums, sizes and names, and yields events. Whether an event fits the call that it names
// is for the listener to say, since only the parent's own tables know that.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "channel/mailbox.hpp"
#include "channel/record.hpp"
#include "heap/owned_heap.hpp"
#include "process/allocation.hpp"
#include "process/holds.hpp"
#include "process/lender.hpp"
#include "schedule/host_call.hpp"
#include "schedule/user_threads.hpp"

namespace isopool::detail {

namespace event {

/// The outcome of a call's next item, which needs more than its bytes to be loaded.
struct Outcome {
  bool is_error = false;
  Payload payload{};
  std::exception_ptr failure{};  // in place of the payload
};
/// A value from the task of a stream.
struct Emitted {
  Payload payload{};
  std::exception_ptr failure{};  // in place of the payload
};
struct CalledHost {
  std::shared_ptr<HostTarget> function;
  HostCall::Kind kind;
  Payload arguments;
};
struct Started {
  ItemMark mark;
};
/// Comes before the outcome of a reported item.
struct Ended {
  ItemMark mark;
};
/// The rest of the call will not be run here.
struct Returned {};
/// The worker has passed over the call.
struct DamagedClaim {};

// These name no call.
struct Ready {
  pid_t pid;
};
struct InitializerFailed {
  std::string_view message;
};
/// The call that the worker is running is its last.
struct Retiring {};
struct Exiting {};

}  // namespace event

using CallEvent = std::variant<event::Outcome, event::Emitted, event::CalledHost, event::Started,
                               event::Ended, SliceCost, EmittedSoFar, LoadTime, event::Returned>;
using WorkerEvent = std::variant<event::DamagedClaim, event::Ready, event::InitializerFailed, event::Retiring,
                                 event::Exiting>;

/// What the links of one pool have in common. They use it one at a time.
struct LinkContext {
  Heap& heap;
  UserThreads& user_threads;
  /// Hears when an array that a worker watches has been freed.
  std::weak_ptr<ReleaseListener> release_listener{};
  const std::unique_ptr<FrameBuffer> frames = std::make_unique_for_overwrite<FrameBuffer>();
  const std::unique_ptr<RunReader::Buffer> results = std::make_unique_for_overwrite<RunReader::Buffer>();
};

class WorkerLink : ParentMailbox {
 public:
  /// What the link of a sandboxed worker has in place of the program's heap.
  struct Sandboxed {
    std::shared_ptr<OwnedHeap> window;
    Lender lender;
    /// A copy goes with each extent that the loader is to free, so that this counts those.
    std::shared_ptr<bool> unfreed = std::make_shared<bool>();
  };

  explicit WorkerLink(const os::Descriptor& mailbox_file, std::unique_ptr<Sandboxed> sandboxed = nullptr)
      : ParentMailbox(mailbox_file), sandboxed_(std::move(sandboxed)) {}

  // These only write, or check what they read.
  using ParentMailbox::ask_to_exit, ParentMailbox::ask_to_retire, ParentMailbox::request_stop,
      ParentMailbox::set_flow, ParentMailbox::output_count, ParentMailbox::wake, ParentMailbox::is_asleep,
      ParentMailbox::has_request, ParentMailbox::run_state, ParentMailbox::mark_killed,
      ParentMailbox::crash_frames, ParentMailbox::trapped_call, ParentMailbox::peak_memory_at_crash,
      ParentMailbox::was_signalled_from_outside, ParentMailbox::says_deadlocked;

  [[nodiscard]] bool is_sandboxed() const noexcept { return sandboxed_ != nullptr; }
  [[nodiscard]] bool has_news() noexcept { return ring().has_news() || runs().has_news(); }
  [[nodiscard]] bool is_in_run() noexcept { return runs().is_open(); }
  /// Whether something that the worker published has made no sense. Nothing after that is read.
  [[nodiscard]] bool is_damaged() const noexcept { return is_damaged_; }

  /// Calls `accept(ticket, event)` for all that has been published, in order. An event is a CallEvent, a
  /// WorkerEvent, or a ValueRow with the results of the call's next items. `accept` says whether it makes
  /// sense.
  template <class Accept>
  void read(LinkContext& context, Accept accept) noexcept {
    using Next = ResultRingReader::Outcome;
    if (is_damaged_) return;
    Frame frame;
    Next next = ring().refresh(*context.frames) ? ring().next(frame) : Next::damaged;
    while (next == Next::frame && read_frame(frame, context, accept)) next = ring().next(frame);
    is_damaged_ = next != Next::empty;
    if (is_damaged_ || !runs().is_open()) return;
    // Behind a newer frame, the mark may belong to a later run.
    const Word mark = runs().mark();
    if (!ring().has_news()) is_damaged_ = !read_run(mark, context, accept);
  }

  /// Answers the worker's request, unless it is one that this returns. `grant` answers that.
  [[nodiscard]] std::optional<Allocation> serve_request(LinkContext& context) noexcept;
  /// The worker now holds the extent. If that is null, it gets the error.
  void grant(const Allocation& request, const std::shared_ptr<Extent>& extent, int error,
             LinkContext& context) noexcept;
  /// The same for a descriptor, whose answer goes by socket.
  void hold(const std::shared_ptr<Extent>& extent) { holds_.add(extent); }
  /// Null unless a sandboxed worker holds or is lent the descriptor or host function with that name.
  [[nodiscard]] std::shared_ptr<Extent> find_granted(std::uint64_t name, Use use);
  /// Answers the worker's call to a host function. It now holds all that the reply names.
  void reply(const EncodedHostCall& call) noexcept;
  /// The array at that offset has been freed. Tells the worker if it watches that, and returns whether it
  /// does.
  bool announce_release(std::uint64_t offset);
  /// Frees what a dead worker held.
  void free_holds(LinkContext& context) noexcept;

 private:
  template <class Accept>
  [[nodiscard]] bool read_frame(const Frame& frame, LinkContext& context, Accept& accept) noexcept {
    if (frame.kind == FrameKind::value) [[likely]] {
      // Copied whole, the span would wait for the two stores that have just made it.
      const ValueRow value{{frame.bytes.data(), frame.bytes.size()}};
      return value.first.size() <= inline_limit && accept(frame.ticket, value);
    }
    if (frame.kind == FrameKind::run_begins) {
      const std::optional start = content_of<RunStart>(frame);
      return start && !sandboxed_ && runs().begin(frame.ticket, *start);  // a memory_limit rules out runs
    }
    if (frame.kind == FrameKind::run_ends) {
      const std::optional mark = content_of<Word>(frame);
      const bool is_sound = mark && runs().is_open() && read_run(*mark, context, accept);
      runs().end();
      return is_sound;
    }
    if (std::optional<CallEvent> event = call_event(frame, context.heap))
      return accept(frame.ticket, std::move(*event));
    const std::optional<WorkerEvent> event = worker_event(frame);
    return event && accept(frame.ticket, *event);
  }

  template <class Accept>
  [[nodiscard]] bool read_run(Word mark, LinkContext& context, Accept& accept) noexcept {
    if (!runs().refresh(mark, *context.results)) return false;
    while (const std::optional<RunReader::Results> results = runs().next()) {
      if (!accept(runs().ticket(), results->row)) return false;
      if (!results->next_start) continue;
      const Clock::time_point start{Clock::duration(*results->next_start)};
      if (start < at_once || !accept(runs().ticket(), CallEvent(event::Started{{start}}))) return false;
    }
    return runs().is_exhausted();
  }

  /// Returns nothing if the frame has another size.
  template <class T>
  [[nodiscard]] static std::optional<T> content_of(const Frame& frame) noexcept {
    if (frame.bytes.size() != sizeof(T)) return std::nullopt;
    return Reader(frame.bytes).read<T>();
  }
  /// Each returns nothing for a frame of another kind, or one that makes no sense.
  [[nodiscard]] std::optional<CallEvent> call_event(const Frame& frame, Heap& heap) noexcept;
  [[nodiscard]] std::optional<CallEvent> host_call_event(Bytes content, Heap& heap) noexcept;
  [[nodiscard]] static std::optional<WorkerEvent> worker_event(const Frame& frame) noexcept;
  /// Call this while handling what `unpack` has thrown. It says whether that is to cost the worker.
  [[nodiscard]] bool is_malformed() const noexcept;
  /// Throws SerializationError if it names memory that the worker may not use.
  [[nodiscard]] Payload unpack(Bytes encoded, Heap& heap) const;
  /// Null unless the worker may put that into a payload.
  [[nodiscard]] std::shared_ptr<Extent> find_attachment(Region region, Heap& heap) const;

  /// Returns nothing if it has answered.
  [[nodiscard]] std::optional<Allocation> copy_in(Region region);
  void answer_with(const std::shared_ptr<Extent>& extent, int error) noexcept;
  [[nodiscard]] Answer identify_task(std::uint64_t serial);
  [[nodiscard]] Answer watch_array(Region region, LinkContext& context);

  [[nodiscard]] bool is_released(std::uint64_t offset) const noexcept;
  [[nodiscard]] Answer take_release() noexcept;

  const std::unique_ptr<Sandboxed> sandboxed_;
  Holds holds_{sandboxed_ != nullptr};
  std::unordered_map<std::uint64_t, std::weak_ptr<Extent>> watched_;  // by offset
  std::vector<std::uint64_t> released_;  // those of `watched_` that the worker is yet to hear of
  bool is_damaged_ = false;
};

}  // namespace isopool::detail
