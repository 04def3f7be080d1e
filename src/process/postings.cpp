#include "process/postings.hpp"

#include <utility>

#include "isopool/detail/wire_call.hpp"

namespace isopool::detail {

Postings::Postings() : window_(window_size) {}

bool Postings::try_post(const Slice& slice, CallFlags flags) {
  if (is_blocked_ && !make_room()) return false;  // saves encoding a large record over and over

  auto& job = static_cast<WireJob&>(*slice.job);
  const std::size_t begin = job.offset_of(slice.first);
  encode_call(
      {job.task, slice.count, flags, {0, job.offset_of(0)}, {begin, job.offset_of(slice.end()) - begin}},
      job.payload, record_);
  is_blocked_ = !make_room();
  if (is_blocked_) return false;

  Posting& posting = window_[queue_.tail() % window_size];
  if (posting.slice.job != nullptr) stragglers_.emplace(posting.ticket, posting);
  posting = {slice, queue_.push(record_)};
  job.ledger.ticket = posting.ticket;
  ++open_;
  ++unclaimed_;
  return true;
}

bool Postings::make_room() noexcept {
  // What results have told is enough as a rule, and leaves the claims' cache lines to the workers.
  while (queue_.oldest() != queue_.tail() && window_[queue_.oldest() % window_size].owner != Claim::pending) {
    queue_.pop();
  }
  if (!queue_.has_room_for(record_.size())) catch_up();
  return queue_.has_room_for(record_.size());
}

Posting* Postings::find_straggler(Ticket ticket) noexcept {
  const auto found = stragglers_.find(ticket);
  return found != stragglers_.end() ? &found->second : nullptr;
}

void Postings::set_owner(Posting& posting, Claim owner) noexcept {
  const Claim before = std::exchange(posting.owner, owner);
  if (before == owner) return;
  if (before == Claim::pending) --unclaimed_;
  if (before == Claim::damaged) --damaged_;
  if (owner == Claim::damaged) {
    ++damaged_;
    needs_audit_ = true;
  }
}

void Postings::inspect(Posting& posting) noexcept {
  if (posting.owner != Claim::pending) return;
  const Claim claim = queue_.inspect(posting.ticket);
  set_owner(posting, claim == Claim::cancelled ? Claim::damaged : claim);  // only the parent cancels
}

void Postings::catch_up() noexcept {
  for (; queue_.oldest() != queue_.tail(); queue_.pop()) {
    Posting& posting = window_[queue_.oldest() % window_size];
    inspect(posting);
    if (posting.owner == Claim::pending) return;
  }
}

void Postings::inspect_all() noexcept {
  for (Ticket ticket = queue_.oldest(); ticket != queue_.tail(); ++ticket)
    inspect(window_[ticket % window_size]);
  needs_audit_ = false;
}

bool Postings::try_cancel(Posting& posting) noexcept {
  if (posting.owner != Claim::pending) return false;
  set_owner(posting, queue_.cancel(posting.ticket));
  return posting.owner == Claim::cancelled;
}

Slice Postings::take_item(Posting& posting) noexcept {
  if (posting.slice.count == 1) return close(posting);
  Slice item = std::exchange(posting.slice, posting.slice.after(1));
  item.count = 1;
  ++posting.done;
  return item;
}

Slice Postings::close(Posting& posting) noexcept {
  set_owner(posting, Claim::cancelled);
  --open_;
  const Slice rest = std::exchange(posting.slice, {});
  if (&posting != &window_[posting.ticket % window_size]) stragglers_.erase(Ticket{posting.ticket});
  return rest;
}

}  // namespace isopool::detail
