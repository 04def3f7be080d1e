#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <vector>

#include "channel/call_queue.hpp"
#include "channel/record.hpp"
#include "schedule/backlog.hpp"
#include "schedule/pool_lock.hpp"

namespace isopool::detail {

/// A slice that went into the call queue, until its last item has an outcome.
struct PostedCall {
  Slice slice;  // the items still without one
  Ticket ticket = 0;
  ItemIndex done = 0;
  /// This is the owner as last seen, so `pending` may be out of date. With `damaged`, nobody can take it any
  /// more, but somebody may have.
  Claim owner = Claim::pending;
};

/// The parent's private truth about the call queue. A reference to a call lasts until the next `try_post`.
class CallTable {
 public:
  /// Twice the calls that can wait, so that only a task that many have overtaken becomes a straggler.
  static constexpr std::size_t window_of_pool = 2 * CallQueueLayout::slot_count;
  static constexpr std::size_t window_of_one_worker = 2048;

  /// The window is a power of two. A queue that `is_sandboxed` has one worker, which is to see nothing of
  /// other calls.
  explicit CallTable(std::size_t window, bool is_sandboxed = false);

  [[nodiscard]] CallQueueWriter& queue() noexcept { return queue_; }
  [[nodiscard]] std::size_t open() const noexcept { return open_; }
  [[nodiscard]] std::size_t closed() const noexcept { return queue_.tail() - open_; }
  [[nodiscard]] std::size_t unclaimed() const noexcept { return unclaimed_; }
  /// Whether a call of several items is open.
  [[nodiscard]] bool has_chunks() const noexcept { return chunks_ != 0; }
  [[nodiscard]] std::size_t damaged() const noexcept { return damaged_; }
  /// Whether a damaged claim has been found since the last `inspect_all()`.
  [[nodiscard]] bool needs_audit() const noexcept { return needs_audit_; }

  /// False if there is no room. Workers see it after `commit()`.
  [[nodiscard]] bool try_post(const Slice& slice, std::uint16_t header_flags) noexcept;
  void commit(bool has_backlog) noexcept { queue_.commit(has_backlog); }

  /// Null unless it is open.
  [[nodiscard]] PostedCall* find(Ticket ticket) noexcept {
    if (ticket >= queue_.tail()) return nullptr;
    PostedCall& call = window_[index_of(ticket)];
    return call.ticket == ticket && call.slice.job != nullptr ? &call : find_straggler(ticket);
  }
  /// Returns the oldest open call, or null.
  [[nodiscard]] PostedCall* first_open() noexcept {
    for (; first_open_ != queue_.tail(); ++first_open_) {
      if (PostedCall* const call = find(first_open_)) return call;
    }
    return nullptr;
  }
  /// Visits the open calls, oldest first. `visit` may close the one that it is given.
  template <class Visit>
  void for_each(Visit visit) ISOPOOL_LOCKED {
    for (auto next = stragglers_.begin(); next != stragglers_.end();) visit(next++->second);
    for (Ticket ticket = window_begin(); ticket != queue_.tail(); ++ticket) {
      if (PostedCall& call = window_[index_of(ticket)]; call.slice.job != nullptr) visit(call);
    }
  }
  template <class Visit>
  void for_each_newest_first(Visit visit) ISOPOOL_LOCKED {
    for (Ticket ticket = queue_.tail(); ticket-- != window_begin();) {
      if (PostedCall& call = window_[index_of(ticket)]; call.slice.job != nullptr) visit(call);
    }
    for (Ticket end = window_begin(); !stragglers_.empty() && stragglers_.begin()->first < end;) {
      PostedCall& call = std::prev(stragglers_.lower_bound(end))->second;
      end = call.ticket;
      visit(call);
    }
  }

  void set_owner(PostedCall& call, Claim owner) noexcept;
  /// Brings its owner up to date.
  void inspect(PostedCall& call) noexcept;
  /// The same for every call that has been taken, since workers take them in order.
  void catch_up() noexcept;
  void inspect_all() noexcept;
  /// True if no worker has taken it, and now none will.
  [[nodiscard]] bool try_cancel(PostedCall& call) noexcept;

  /// Passes over the first items of a group, which has more.
  static void skip_items(PostedCall& call, ItemIndex count) noexcept {
    call.slice.first += count;
    call.slice.count -= count;
    call.done += count;
  }
  /// Removes the first items, and closes the call if none is left.
  Slice take_items(PostedCall& call, ItemIndex count) noexcept;
  /// Returns the items that are left.
  Slice close(PostedCall& call) noexcept;

 private:
  [[nodiscard]] std::size_t index_of(Ticket ticket) const noexcept { return ticket & mask_; }
  [[nodiscard]] Ticket window_begin() const noexcept {
    return queue_.tail() - std::min<Ticket>(queue_.tail(), mask_ + 1);
  }
  /// A sandboxed worker's claim in the name of another is damage.
  [[nodiscard]] Claim checked(Claim claim) const noexcept {
    return is_sandboxed_ && claim > Claim{0} ? Claim::damaged : claim;
  }
  [[nodiscard]] PostedCall* find_straggler(Ticket ticket) noexcept;
  [[nodiscard]] bool make_room_for(std::size_t record_words) noexcept;
  [[nodiscard]] bool try_push(const Slice& slice, std::span<const Word> record) noexcept;
  [[nodiscard]] bool try_encode_and_push(const Slice& slice, std::uint16_t header_flags) noexcept;
  [[nodiscard]] bool try_keep_straggler(const PostedCall& call) noexcept;
  void forget_straggler(Ticket ticket) noexcept;

  CallQueueWriter queue_;
  const std::size_t mask_;
  const bool is_sandboxed_;
  Ticket first_open_ = 0;                    // no call before it is open
  std::vector<PostedCall> window_;           // by ticket
  std::map<Ticket, PostedCall> stragglers_;  // still open when their place in the window was reused
  std::vector<Word> record_;                 // has room for any
  bool is_blocked_ = false;                  // `record_` did not fit
  std::size_t open_ = 0;
  std::size_t unclaimed_ = 0;
  std::size_t chunks_ = 0;
  std::size_t damaged_ = 0;
  bool needs_audit_ = false;
};

}  // namespace isopool::detail
