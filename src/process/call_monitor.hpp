#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "process/kill_reason.hpp"
#include "process/worker_link.hpp"
#include "schedule/post_pacer.hpp"

namespace isopool::detail {

class CallTable;
struct PostedCall;
class Scheduler;
class Supervisor;
struct WorkerProcess;

/// The parent's own account of what one sandboxed worker is doing. The worker has a queue to itself, so it
/// can only be at the next item of its oldest open call. That item's time runs by the parent's clock, and its
/// stream and posts are held to their limits here, whatever the worker says.
class CallMonitor {
 public:
  /// How much later than it could, an item may say that it has begun.
  static constexpr std::chrono::milliseconds start_grace{100};

  CallMonitor(Scheduler& scheduler, Supervisor& supervisor, WorkerProcess& worker, CallTable& calls) noexcept
      : scheduler_(scheduler), supervisor_(supervisor), worker_(worker), calls_(calls) {}

  /// Call this after any change of the worker's calls. It sets the time limit of the item that is now next.
  void follow() noexcept ISOPOOL_LOCKED;
  /// Whether the worker may say that of the call now. The second brings an event's times within reason.
  [[nodiscard]] bool admit(const ValueRow& results, const PostedCall& call) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool admit(CallEvent& event, const PostedCall& call) noexcept ISOPOOL_LOCKED;
  /// Whether the next item has a time limit, which has begun to run.
  [[nodiscard]] bool is_late_to_start() const noexcept { return item_ && has_passed(item_->latest_start); }
  void note_reply() noexcept { awaits_reply_ = false; }

  /// The worker is killed unless that call ends at once.
  void demand_end(Ticket ticket, KillReason reason) noexcept ISOPOOL_LOCKED;

 private:
  /// What is known of the item that is next.
  struct Item {
    Ticket ticket = 0;
    ItemIndex index = 0;
    Deadline latest_start = never;  // set if it has a time limit
    Deadline limit = never;
    EmittedSoFar emitted{};
    // A worker says each of these once, and passing them on takes memory.
    std::optional<std::uint64_t> full_after{};
    bool has_failed_to_emit = false;
  };
  struct Demand {
    Ticket ticket;
    KillReason reason;
    Clock::time_point time;
  };

  [[nodiscard]] bool is_next(const PostedCall& call) noexcept ISOPOOL_LOCKED;
  /// Whether the worker may end an item of that call, or give it back.
  [[nodiscard]] bool may_end(const PostedCall& call) const noexcept;
  void set_deadline() noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool admit_start(ItemMark& mark, const Job& job) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool admit_value(const Payload& value, const Job& job) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool admit_host_call(const event::CalledHost& call) noexcept;

  Scheduler& scheduler_;
  Supervisor& supervisor_;
  WorkerProcess& worker_;
  CallTable& calls_;
  const Clock::time_point made_ = Clock::now();

  std::optional<Item> item_;
  std::optional<Demand> demand_;
  PostPacer pacer_;
  bool awaits_reply_ = false;
};

}  // namespace isopool::detail
