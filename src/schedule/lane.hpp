#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>

#include "schedule/backlog.hpp"

namespace isopool::detail {

/// The base of what a Runner keeps for each lane.
struct LaneWorkers {};

/// A queue of jobs, and the rules of the workers that take from it. The pool's lock guards all but
/// `is_alive`. Spare workers are in `stall_relief.hpp`.
///
///                 workers      a job starts                        a worker's death costs
///   pool          any number   by priority, then by submission     the item that it was running
///   dedicated     one          after all that were submitted       the whole lane, since the worker's state
///                              before it                           goes with it
///
/// Each pool has one lane of the first kind, and each actor is one of the second. The first job of a
/// dedicated lane sets its worker up, and no other starts unless that succeeds.
class Lane : public boost::intrusive::list_base_hook<>, public std::enable_shared_from_this<Lane> {
 public:
  enum class Kind : std::uint8_t { pool, dedicated };

  explicit Lane(Kind own_kind) noexcept : kind(own_kind) {}

  [[nodiscard]] bool is_dedicated() const noexcept { return kind == Kind::dedicated; }
  /// Returns how many items may go to workers now. A dedicated lane offers one job at a time, though many may
  /// have been taken.
  [[nodiscard]] std::size_t startable() const noexcept {
    if (!is_dedicated() || backlog.items() == 0) return backlog.items();
    const Job& next = *backlog.peek(1).job;
    const bool is_oldest = awaiting.empty() || next.scheduling.order < awaiting.front().scheduling.order;
    return is_oldest && (is_set_up || next.extras->sets_up_lane) ? 1 : 0;
  }
  /// Whether no job will become startable any more, so that workers are to end once they find none.
  [[nodiscard]] bool is_closing() const noexcept {
    return is_dedicated() ? unfinished == 0 && (is_closed || loss) : (is_closed && awaiting.empty()) || loss;
  }

  const Kind kind;
  const std::uint64_t serial = is_dedicated() ? ++dedicated_lanes_made : 0;
  Backlog backlog;
  JobList awaiting;  // the jobs that wait for their `after` arguments, oldest first
  /// Whether the Runner hears of its changes. A dedicated lane is served from its first job until it ends.
  bool is_served = !is_dedicated();
  bool is_closed = false;          // it takes no new job
  std::exception_ptr loss;         // what its jobs fail with, once it can run none
  LaneWorkers* workers = nullptr;  // the Runner's

  std::size_t awaiting_count = 0;
  std::size_t reserved = 0;   // room under `max_pending`
  std::size_t held_back = 0;  // items that have ended, and wait for their calls to host functions
  std::size_t loading = 0;    // outcomes that have come from workers, and are not settled yet

  /// In a pool's lane, the serial of the spare worker that is wanted, or zero. Any other spare is to retire.
  /// A thread may read it without the lock.
  std::atomic<std::uint64_t> spare = 0;

  // These are for a dedicated lane only.
  std::size_t unfinished = 0;
  bool is_started = false;  // the Runner has asked for its worker
  bool is_set_up = false;
  std::atomic<bool> is_alive = true;

 private:
  static constinit inline std::atomic<std::uint64_t> dedicated_lanes_made = 0;
};

/// Returns the loss of a dedicated lane: an ActorLost with that cause, or else a std::bad_alloc.
[[nodiscard]] std::exception_ptr actor_lost(const char* what_happened,
                                            const std::exception_ptr& cause = {}) noexcept;

}  // namespace isopool::detail
