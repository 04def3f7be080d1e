// What a worker's death costs the call that it held.
#pragma once

#include <cstdint>
#include <optional>

#include "channel/run_word.hpp"
#include "isopool/detail/future/job.hpp"
#include "process/kill_reason.hpp"

namespace isopool::detail {

/// The facts that `blame()` needs, once all that the worker published has been read.
struct Death {
  // Of the worker.
  std::optional<RunState> state;  // nothing if its run word was overwritten
  KillReason kill_reason = KillReason::none;
  int status = 0;  // from wait()
  bool has_damaged_ring = false;

  // Of the call.
  Ticket ticket = 0;
  ItemIndex done = 0;  // items whose outcomes have been read
  ItemIndex left = 1;
  bool is_group = false;   // so the items that are done have left nothing to go on from
  bool may_retry = false;  // its retries are not used up, nobody wants it killed, and the pool is not broken
  bool is_killed = false;  // a caller has been told that it ends cancelled

  bool has_lost_server = false;
};

enum class Verdict : std::uint8_t { not_begun, retried, cancelled, timed_out, deadlocked, crashed, broken };

/// The verdict holds for the first `items` of those that were left. The others go back to the backlog,
/// unless they are a group's.
struct Blame {
  Verdict verdict;
  ItemIndex items;

  friend bool operator==(const Blame&, const Blame&) = default;
};

[[nodiscard]] constexpr Blame blame(const Death& death) noexcept {
  using Phase = RunState::Phase;
  if (death.kill_reason != KillReason::none && death.is_killed) return {Verdict::cancelled, death.left};

  const bool is_between_items = death.state == RunState(Phase::claiming, death.ticket) ||
                                (death.done != 0 && !death.is_group &&
                                 death.state == RunState(Phase::finished, death.ticket, death.done - 1));
  if (is_between_items && !death.has_damaged_ring) return {Verdict::not_begun, death.left};

  // Behind a damaged frame, any of the items may have run.
  const ItemIndex lost = death.has_damaged_ring ? death.left : 1;
  if (death.has_lost_server) return {Verdict::broken, lost};
  if (has_timed_out(death.kill_reason, death.status)) return {Verdict::timed_out, lost};
  if (death.kill_reason == KillReason::deadlock) return {Verdict::deadlocked, lost};
  return {lost == 1 && death.may_retry ? Verdict::retried : Verdict::crashed, lost};
}

}  // namespace isopool::detail
