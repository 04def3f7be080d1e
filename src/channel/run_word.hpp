// What a worker is doing, in one word, so that a kill cannot hit the next task.
//
//   idle ──► claiming(ticket) ──► running(ticket, item) ◄──► finished(ticket, item)
//                ▲                         │
//                └─────────────────── completed(ticket)       any of these ──► killed
//
// The worker makes each move by compare-and-swap and dies if that fails. The parent kills only after its
// own swap to `killed` has succeeded. A worker names a ticket here from before it tries to take it until
// after it has published the last frame for it. Through a run of items that have no time limit it stays
// `running` with the first one's number. A call's last item ends in `completed`.
#pragma once

#include <cstdint>
#include <optional>

#include "channel/word.hpp"

namespace isopool::detail {

class RunState {
 public:
  enum class Phase : std::uint8_t { idle, claiming, running, finished, completed, killed };

  constexpr explicit RunState(Phase phase, Ticket ticket = 0, std::uint32_t item = 0) noexcept
      : bits_((ticket & ticket_mask) << ticket_shift | (item & item_mask) << item_shift |
              static_cast<Word>(phase)) {}

  /// Returns nothing if the word is damaged.
  [[nodiscard]] static constexpr std::optional<RunState> read(Word scrambled) noexcept {
    RunState state(Phase::idle);
    state.bits_ = unscramble(scrambled);
    if (state.bits_ >> ticket_shift > ticket_mask || state.phase() > Phase::killed) return std::nullopt;
    return state;
  }
  [[nodiscard]] constexpr Word scrambled() const noexcept { return scramble(bits_); }

  [[nodiscard]] constexpr Phase phase() const noexcept { return static_cast<Phase>(bits_ & phase_mask); }
  [[nodiscard]] constexpr bool names(Ticket ticket) const noexcept {
    return phase() != Phase::idle && phase() != Phase::killed &&
           bits_ >> ticket_shift == (ticket & ticket_mask);
  }

  friend constexpr bool operator==(RunState, RunState) = default;

 private:
  // Low bits suffice, since the parent compares them only with recent items and tickets.
  static constexpr Word phase_mask = 7;
  static constexpr unsigned item_shift = 3;
  static constexpr Word item_mask = (Word{1} << 16) - 1;
  static constexpr unsigned ticket_shift = 19;
  static constexpr Word ticket_mask = (Word{1} << 26) - 1;

  Word bits_;
};

}  // namespace isopool::detail
