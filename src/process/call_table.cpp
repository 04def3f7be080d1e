#include "process/call_table.hpp"

#include <cassert>
#include <new>
#include <utility>

#include "isopool/detail/schedule/wire_job.hpp"

namespace isopool::detail {

CallTable::CallTable(std::size_t window) : mask_(window - 1) {
  window_.reserve(window);  // filled as tickets come, so that an actor with few calls touches few pages
  window_.emplace_back();
  record_.reserve(words_for(largest_record));
}

bool CallTable::try_post(const Slice& slice, CallFlags flags) noexcept {
  if (is_blocked_ && !make_room()) return false;  // saves encoding a large record over and over

  auto& job = static_cast<WireJob&>(*slice.job);
  const auto [begin, end, counter] = job.arguments_of(slice.first, slice.count);
  encode_call(
      {job.task_ref, slice.count, flags, {0, job.task_size}, {begin, end - begin}, deadline_of(job), counter},
      job.payload, record_);
  is_blocked_ = !make_room();
  if (is_blocked_) return false;

  PostedCall& call = window_[place_of(queue_.tail())];
  try {
    if (call.slice.job != nullptr) stragglers_.emplace(call.ticket, call);
  } catch (const std::bad_alloc&) {
    return false;  // there is room again when that call ends
  }
  call = {slice, queue_.push(record_)};
  job.ticket = call.ticket;
  if (window_.size() <= mask_) window_.emplace_back();  // the place of the next ticket
  ++open_;
  ++unclaimed_;
  if (slice.count > 1) ++chunks_;
  return true;
}

bool CallTable::make_room() noexcept {
  // What results have told is enough as a rule, and leaves the claims' cache lines to the workers.
  while (queue_.oldest() != queue_.tail() && window_[place_of(queue_.oldest())].owner != Claim::pending) {
    queue_.pop();
  }
  if (!has_room()) catch_up();
  return has_room();
}

PostedCall* CallTable::find_straggler(Ticket ticket) noexcept {
  const auto found = stragglers_.find(ticket);
  return found != stragglers_.end() ? &found->second : nullptr;
}

void CallTable::set_owner(PostedCall& call, Claim owner) noexcept {
  const Claim before = std::exchange(call.owner, owner);
  if (before == owner) return;
  if (before == Claim::pending) --unclaimed_;
  if (before == Claim::damaged) --damaged_;
  if (owner == Claim::damaged) {
    ++damaged_;
    needs_audit_ = true;
  }
}

void CallTable::inspect(PostedCall& call) noexcept {
  if (call.owner != Claim::pending) return;
  const Claim claim = queue_.inspect(call.ticket);
  set_owner(call, claim == Claim::cancelled ? Claim::damaged : claim);  // only the parent cancels
}

void CallTable::catch_up() noexcept {
  for (; queue_.oldest() != queue_.tail(); queue_.pop()) {
    PostedCall& call = window_[place_of(queue_.oldest())];
    inspect(call);
    if (call.owner == Claim::pending) return;
  }
}

void CallTable::inspect_all() noexcept {
  for (Ticket ticket = queue_.oldest(); ticket != queue_.tail(); ++ticket) inspect(window_[place_of(ticket)]);
  needs_audit_ = false;
}

bool CallTable::try_cancel(PostedCall& call) noexcept {
  if (call.owner != Claim::pending) return false;
  set_owner(call, queue_.cancel(call.ticket));
  return call.owner == Claim::cancelled;
}

Slice CallTable::take_items(PostedCall& call, ItemIndex count) noexcept {
  if (call.slice.count == count) return close(call);
  Slice items = std::exchange(call.slice, call.slice.after(count));
  items.count = count;
  call.done += count;
  return items;
}

Slice CallTable::close(PostedCall& call) noexcept {
  assert(call.slice.job != nullptr && call.owner != Claim::pending);  // or a worker could still take it
  set_owner(call, Claim::cancelled);
  --open_;
  if (call.done + call.slice.count > 1) --chunks_;
  const Slice rest = std::exchange(call.slice, {});
  if (&call != &window_[place_of(call.ticket)]) stragglers_.erase(Ticket{call.ticket});
  return rest;
}

}  // namespace isopool::detail
