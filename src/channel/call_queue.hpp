// The queue that the parent alone fills and all workers take from.
//
// Each ticket has a slot, which holds its record or says where in the ring that is, and a claim word:
//
//   pending ──► taken by worker k     the worker's compare-and-swap
//      └──────► cancelled             the parent's
//
// So taking a call and recording who took it are one step, and no death leaves anything half done. Workers
// can write the claim words, and two more.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "channel/guarded_pages.hpp"
#include "channel/word.hpp"
#include "os/futex.hpp"

namespace isopool::detail {

/// How a worker is to tell its parent of a result.
enum class WakeupKind : std::uint8_t { none, managers_pipe, waiters_futex };
inline constexpr unsigned wakeup_bits = 2;

[[nodiscard]] constexpr WakeupKind wakeup_in(Word wanted) noexcept {
  return static_cast<WakeupKind>(wanted % (1U << wakeup_bits));
}

struct CallQueueLayout {
  static constexpr std::size_t slot_count = 4096;
  static constexpr std::size_t ring_words = (std::size_t{2} << 20) / sizeof(Word);

  /// Words are atomic because a slow worker may still be copying a record that is being replaced. Its
  /// claim then fails, and it drops the copy.
  struct alignas(cache_line) Slot {
    SharedWord size_and_offset;  // the record's length, and above it its position in the ring
    std::array<SharedWord, 7> short_record;
  };

  alignas(cache_line) SharedWord tail;  // the next ticket to be posted
  SharedWord oldest;                    // no ticket before this is pending
  std::atomic<bool> has_backlog;        // the parent has calls that did not fit
  /// Names the parent's current sleep, or its current period of looking for results: a count, and below it
  /// the WakeupKind that it wants.
  alignas(cache_line) SharedWord wakeup_wanted;
  SharedWord wakeups_deferred_until;  // results before this ticket need wake nobody: the parent will soon
                                      // look anyway
  std::array<Slot, slot_count> slots;
  std::array<SharedWord, ring_words> ring;
};

using ClaimWords = std::array<SharedWord, CallQueueLayout::slot_count>;
struct CallQueueStatus {
  ClaimWords claims;
  /// The parent stores a value that garbage will not have. A worker that it may take for asleep stores zero.
  alignas(cache_line) SharedWord sleepers_unchanged;
  os::FutexWord waiter_wakes;  // garbage here only delays a waiter, whose sleep is short
};
using CallQueuePages = GuardedPages<CallQueueLayout, CallQueueStatus>;

/// What a claim word says: one of these, or the index of the worker that took the call.
enum class Claim : int { damaged = -3, cancelled = -2, pending = -1 };

class CallQueueWriter {
 public:
  CallQueueWriter();

  [[nodiscard]] const os::Descriptor& file() const noexcept { return file_; }
  /// Hands over the file of a queue that only one worker will ever open.
  [[nodiscard]] os::Descriptor take_file() noexcept { return std::move(file_); }
  [[nodiscard]] Ticket tail() const noexcept { return tail_; }
  [[nodiscard]] Ticket oldest() const noexcept { return oldest_; }

  [[nodiscard]] bool has_room_for(std::size_t record_words) const noexcept;
  /// Workers see the call after the next `commit()`.
  Ticket push(std::span<const Word> record) noexcept;
  void commit(bool has_backlog) noexcept;
  /// While this is set, a commit has no fence, so a worker that is just falling asleep may miss it unseen.
  /// The caller soon clears it, commits again and looks for sleepers. Returns what it was.
  bool defer_fence(bool defers) noexcept { return std::exchange(defers_fence_, defers); }
  /// Frees the oldest slot. The caller knows that its claim is no longer pending.
  void pop() noexcept { ++oldest_; }

  /// A damaged claim is replaced with `cancelled`, so after that answer nobody can take the call any more.
  [[nodiscard]] Claim inspect(Ticket ticket) noexcept;
  /// As `inspect`, but a pending claim is cancelled.
  [[nodiscard]] Claim cancel(Ticket ticket) noexcept;

  /// Asks workers to wake the parent for what they publish from now on. The caller then looks at their rings
  /// again.
  void request_wakeup() noexcept { shared_.wakeup_wanted.store(name_next(WakeupKind::managers_pipe)); }
  /// The same for a thread that then sleeps on `waiter_wakes()`, for a short while at most. Returns the value
  /// to sleep on.
  [[nodiscard]] std::uint32_t request_waiter_wakeup() noexcept {
    const std::uint32_t wakes = waiter_wakes().load();
    shared_.wakeup_wanted.store(name_next(WakeupKind::waiters_futex));
    return wakes;
  }
  [[nodiscard]] os::FutexWord& waiter_wakes() noexcept { return pages_.worker_part().waiter_wakes; }
  void cancel_wakeup() noexcept {
    shared_.wakeup_wanted.store(name_next(WakeupKind::none), std::memory_order_relaxed);
  }
  /// Keeps a period of looking short, since workers take it that little time passes within one.
  void renew_look() noexcept {
    if (wakeup_in(wanted_) == WakeupKind::none) cancel_wakeup();
  }

  /// Results before that ticket then wake nobody. Zero ends this, after which the caller looks at the rings
  /// again.
  void defer_wakeups_until(Ticket ticket) noexcept { shared_.wakeups_deferred_until.store(ticket); }

  /// Whether a worker has called `note_self_wakeup()` since the last call. The caller then looks at them all.
  [[nodiscard]] bool take_self_wakeup() noexcept {
    SharedWord& word = pages_.worker_part().sleepers_unchanged;
    if (word.load() == scramble(self_wakeups_)) return false;
    word.store(scramble(++self_wakeups_));
    return true;
  }

 private:
  [[nodiscard]] Word name_next(WakeupKind wakeup) noexcept {
    return wanted_ = ((wanted_ >> wakeup_bits) + 1) << wakeup_bits | static_cast<Word>(wakeup);
  }
  [[nodiscard]] Claim settle_claim(Ticket ticket, bool cancel_pending) noexcept;

  os::Descriptor file_;
  CallQueuePages pages_;
  CallQueueLayout& shared_ = pages_.parent_part();
  ClaimWords& claims_ = pages_.worker_part().claims;
  Ticket tail_ = 0;
  Ticket oldest_ = 0;
  Ticket committed_ = 0;  // with a fence
  bool had_backlog_ = false;
  bool defers_fence_ = false;
  std::uint64_t ring_end_ = 0;
  std::vector<std::uint64_t> ring_start_;  // by slot: `ring_end_` before its record
  Word wanted_ = 0;
  Word self_wakeups_ = 0;
};

class CallQueueReader {
 public:
  struct Offer {
    Ticket ticket;
    bool is_damaged;
  };

  CallQueueReader(const os::Descriptor& file, int worker_index,
                  Protection protection = Protection::against_accidents);

  /// Fetches the next call's cache lines while the worker finishes this one.
  void prefetch_next() const noexcept;
  /// The first call that is pending, or whose claim is unreadable.
  [[nodiscard]] std::optional<Offer> peek() noexcept;
  /// The tail as `peek` last read it.
  [[nodiscard]] Ticket known_tail() const noexcept { return known_tail_; }
  /// Moves past the call that `peek` gave.
  void skip() noexcept { ++cursor_; }
  /// Tries to take that call. Only on success does `record` mean anything. A short one is filled up with
  /// stale words.
  [[nodiscard]] bool take(std::vector<Word>& record);

  /// Call this when a worker that said it sleeps goes on, or asks something, without having been woken.
  void note_self_wakeup() noexcept { pages_.worker_part().sleepers_unchanged.store(0); }

  void wake_waiter() noexcept {
    os::FutexWord& wakes = pages_.worker_part().waiter_wakes;
    ++wakes;
    os::futex_wake(wakes, os::FutexScope::shared);
  }

  [[nodiscard]] bool has_backlog() const noexcept { return shared_.has_backlog.load(); }
  [[nodiscard]] bool are_wakeups_deferred() const noexcept {
    return cursor_ <= shared_.wakeups_deferred_until.load();
  }
  [[nodiscard]] const SharedWord& wakeup_wanted() const noexcept { return shared_.wakeup_wanted; }

 private:
  CallQueuePages pages_;
  CallQueueLayout& shared_ = pages_.parent_part();
  ClaimWords& claims_ = pages_.worker_part().claims;
  Claim mine_;
  Ticket cursor_ = 0;
  Ticket known_tail_ = 0;
};

}  // namespace isopool::detail
