#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "channel/call_queue.hpp"
#include "channel/mailbox.hpp"
#include "os/recoverable_descriptor.hpp"

namespace isopool::detail {

/// All that ties a worker to its parent. A task's other threads may call `ask`, and publish under
/// `task_mutex`.
class ParentLink {
 public:
  /// The fork server holds the pipe as `servers_number`. A worker that has a queue to itself also gets the
  /// pool's, which says when to wake the parent.
  ParentLink(WorkerMailbox own_mailbox, CallQueueReader queue, std::optional<CallQueueReader> pools_queue,
             os::Descriptor wakeup_pipe, pid_t server, int servers_number, bool is_sandboxed)
      : mailbox(std::move(own_mailbox)),
        calls(std::move(queue)),
        pools_queue_(std::move(pools_queue)),
        is_sandboxed_(is_sandboxed),
        pipe_(std::move(wakeup_pipe)),
        wakeup_(pipe_, server, servers_number) {}

  /// Does not return if the parent has marked this worker as killed, or a task has overwritten the run word.
  void enter(RunState next) noexcept {
    if (!mailbox.try_enter(next)) die_as_marked();
  }

  /// Waits for room. A sleeping parent learns of the frame only from a later `wake_parent_for_results()`.
  void publish(const Frame& frame) {
    while (!mailbox.ring().try_publish(frame)) ask({.kind = Request::Kind::read_ring});
    has_news_ = true;
  }
  template <class T>
  void publish(FrameKind kind, Ticket ticket, const T& value) {
    publish({kind, ticket, std::as_bytes(std::span(&value, 1))});
  }

  /// Waits for room. The parent is woken unless it is sure to look soon, since the run's results do not wake
  /// it.
  void begin_run(Ticket ticket, std::uint32_t result_size, bool is_timed, std::size_t items);
  /// Returns how many results the run has.
  [[nodiscard]] std::uint32_t end_run(Ticket ticket);
  /// A word that changes whenever the parent begins to sleep or to look for results.
  [[nodiscard]] const SharedWord& parents_state() const noexcept { return wakeup_wanted_; }

  /// Call this before going on with more work.
  void wake_parent_unless_deferred() noexcept {
    if (has_news_ && is_wakeup_wanted() && !calls.are_wakeups_deferred()) wake_parent_for_results();
  }
  /// Call this before going idle.
  void wake_parent_for_results() noexcept {
    if (std::exchange(has_news_, false) && is_wakeup_wanted() && mailbox.ring().unread_words() != 0)
      wake_parent();
  }
  /// Wakes the parent if it sleeps: at most one system call for each of its sleeps.
  void wake_parent() noexcept;

  /// Tells the parent that this worker has gone on without being woken. In a sandbox the parent always looks.
  void note_self_wakeup() noexcept {
    if (!is_sandboxed_) pool().note_self_wakeup();
  }

  Answer ask(const Request& request);
  [[nodiscard]] bool is_sandboxed() const noexcept { return is_sandboxed_; }

  /// Ends a worker that can no longer do its job. The parent works out from the run word whether a task is
  /// lost.
  [[noreturn]] static void give_up() noexcept;

  WorkerMailbox mailbox;
  CallQueueReader calls;
  /// While a task has an Emitter or a HostFunction, any of its threads may publish. Each holds this
  /// meanwhile.
  std::mutex task_mutex;
  std::optional<Ticket> timed_call;  // the running one, if it has a timeout

 private:
  [[noreturn]] void die_as_marked() const noexcept;
  [[nodiscard]] CallQueueReader& pool() noexcept { return pools_queue_ ? *pools_queue_ : calls; }
  [[nodiscard]] bool is_wakeup_wanted() noexcept {
    const Word sleep = wakeup_wanted_.load();
    return wakeup_in(sleep) != WakeupKind::none && sleep != woken_for_.load(std::memory_order_relaxed);
  }

  std::optional<CallQueueReader> pools_queue_;
  const bool is_sandboxed_;
  const SharedWord& wakeup_wanted_ = pool().wakeup_wanted();
  bool has_news_ = false;
  std::atomic<Word> woken_for_ = 0;
  std::mutex asking_;
  std::mutex waking_;  // guards the next two
  os::Descriptor pipe_;
  os::RecoverableDescriptor wakeup_;
};

}  // namespace isopool::detail
