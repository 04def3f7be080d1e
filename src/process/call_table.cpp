#include "process/call_table.hpp"

#include <cassert>
#include <new>
#include <utility>

#include "isopool/detail/schedule/wire_job.hpp"

namespace isopool::detail {

CallTable::CallTable(std::size_t window, bool is_sandboxed) : mask_(window - 1), is_sandboxed_(is_sandboxed) {
  window_.reserve(window);  // filled as tickets come, so that an actor with few calls touches few pages
  window_.emplace_back();
  record_.reserve(words_for(largest_record));
}

bool CallTable::try_post(const Slice& slice, std::uint16_t header_flags) noexcept {
  const auto& job = static_cast<const WireJob&>(*slice.job);
  if (job.extras || header_flags != 0 || job.payload.small() == nullptr)
    return try_encode_and_push(slice, header_flags);
  return make_room_for(0) && try_push(slice, encode_short_call(job.task_ref, job.task_size, job.payload));
}

[[gnu::noinline]] bool CallTable::try_encode_and_push(const Slice& slice,
                                                      std::uint16_t header_flags) noexcept {
  if (is_blocked_ && !make_room_for(record_.size()))
    return false;  // saves encoding a large record over and over
  const auto& job = static_cast<const WireJob&>(*slice.job);
  const auto [begin, end, counter] = job.arguments_of(slice.first, slice.count);
  encode_call({job.task_ref,
               {.count = slice.count, .flags = header_flags},
               {0, job.task_size},
               {begin, end - begin},
               terms_of(job),
               counter},
              job.payload, record_, /*names_all=*/!is_sandboxed_);
  is_blocked_ = !make_room_for(record_.size());
  return !is_blocked_ && try_push(slice, record_);
}

inline bool CallTable::try_push(const Slice& slice, std::span<const Word> record) noexcept {
  PostedCall& call = window_[index_of(queue_.tail())];
  if (call.slice.job != nullptr && !try_keep_straggler(call)) return false;
  const Ticket ticket = queue_.push(record);
  call = {slice, ticket};
  slice.job->scheduling.ticket = ticket;
  if (ticket < mask_) window_.emplace_back();  // for the next ticket
  ++open_;
  ++unclaimed_;
  if (slice.count > 1) ++chunks_;
  return true;
}

[[gnu::noinline]] void CallTable::forget_straggler(Ticket ticket) noexcept { stragglers_.erase(ticket); }

[[gnu::noinline]] bool CallTable::try_keep_straggler(const PostedCall& call) noexcept {
  try {
    stragglers_.emplace(call.ticket, call);
    return true;
  } catch (const std::bad_alloc&) {
    return false;  // there is room again when that call ends
  }
}

inline bool CallTable::make_room_for(std::size_t record_words) noexcept {
  const auto has_room = [&] {
    return queue_.tail() - queue_.oldest() <= mask_ / 2 && queue_.has_room_for(record_words);
  };
  // What results have told is enough as a rule, and leaves the claims' cache lines to the workers.
  while (queue_.oldest() != queue_.tail() && window_[index_of(queue_.oldest())].owner != Claim::pending) {
    queue_.pop();
  }
  if (has_room()) return true;
  catch_up();
  return has_room();
}

[[gnu::noinline]] PostedCall* CallTable::find_straggler(Ticket ticket) noexcept {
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
  set_owner(call, claim == Claim::cancelled ? Claim::damaged : checked(claim));  // only the parent cancels
}

[[gnu::noinline]] void CallTable::catch_up() noexcept {
  for (; queue_.oldest() != queue_.tail(); queue_.pop()) {
    PostedCall& call = window_[index_of(queue_.oldest())];
    inspect(call);
    if (call.owner == Claim::pending) return;
  }
}

void CallTable::inspect_all() noexcept {
  for (Ticket ticket = queue_.oldest(); ticket != queue_.tail(); ++ticket) inspect(window_[index_of(ticket)]);
  needs_audit_ = false;
}

bool CallTable::try_cancel(PostedCall& call) noexcept {
  if (call.owner != Claim::pending) return false;
  set_owner(call, checked(queue_.cancel(call.ticket)));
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
  if (&call != &window_[index_of(call.ticket)]) forget_straggler(call.ticket);
  return rest;
}

}  // namespace isopool::detail
