#include "thread/thread_slots.hpp"

#include <algorithm>
#include <ranges>

#include "os/error.hpp"

namespace isopool::detail {

ThreadSlots::ThreadSlots(Scheduler& scheduler, Lane& own_lane, int size)
    : lane(own_lane), scheduler_(scheduler) {
  resize(size);
  lane.workers = this;
}

void ThreadSlots::resize(int size) {
  vacant_.reserve(static_cast<std::size_t>(size));
  sleeping_.reserve(static_cast<std::size_t>(size));
  while (std::ssize(slots_) < size) last_ = &slots_.emplace_back(static_cast<int>(slots_.size()), last_);

  size_ = size;
  vacant_.clear();
  for (ThreadSlot* slot = last_; slot != nullptr; slot = slot->previous) {
    if (slot->index < size && !slot->is_occupied) vacant_.push_back(slot);
    if (slot->index < size) continue;
    slot->run.needs_attention = true;
    slot->wakeup.notify();
  }
  changed.notify();
}

ThreadSlot& ThreadSlots::find_spare_slot() {
  const auto free = std::ranges::find(slots_ | std::views::drop(size_), false, &ThreadSlot::is_occupied);
  if (free != slots_.end()) return *free;
  if (std::ssize(slots_) >= most_workers) throw os::system_error("start a spare thread", EAGAIN);
  sleeping_.reserve(slots_.size() + 1);
  return *(last_ = &slots_.emplace_back(static_cast<int>(slots_.size()), last_));
}

ThreadSlot& ThreadSlots::occupy(std::uint64_t spare) {
  ThreadSlot& slot = spare != 0 ? find_spare_slot() : *vacant_.back();
  if (spare == 0) vacant_.pop_back();
  slot.spare = spare;
  slot.is_occupied = true;
  ++occupied_;
  ++starting;
  return slot;
}

void ThreadSlots::vacate(ThreadSlot& slot) noexcept {
  if (slot.index < size_) vacant_.push_back(&slot);
  slot.is_occupied = false;
  --occupied_;
  changed.notify();
}

void ThreadSlots::add_sleeper(ThreadSlot& slot) noexcept {
  slot.is_asleep = true;
  sleeping_.push_back(&slot);
}

void ThreadSlots::note_awake(ThreadSlot& slot) noexcept {
  if (!std::exchange(slot.is_asleep, false)) return;
  std::erase(sleeping_, &slot);
  ++searching;
}

void ThreadSlots::wake_for_backlog() noexcept {
  const bool closes = lane.is_closing();
  for (; !sleeping_.empty() && (searching < lane.startable() || closes); sleeping_.pop_back()) {
    sleeping_.back()->is_asleep = false;
    sleeping_.back()->wakeup.notify();
    wakeups.note_wakeup();
    ++searching;
  }
  if (closes) changed.notify();
}

void ThreadSlots::watch_chunk(ThreadSlot& slot) noexcept {
  slot.run.needs_attention = !has_timer;
  // The thread's store and its look at the flag have no fence, so it may have missed the first check while
  // that missed its latest result.
  slot.checks_left = 2;
  if (next_check_ == never) next_check_ = Clock::now() + check_interval;
}

void ThreadSlots::check_chunks(Clock::time_point now) noexcept {
  if (now < next_check_) return;
  next_check_ = never;
  for (ThreadSlot& slot : slots_) {
    if (slot.checks_left == 0) continue;
    slot.run.needs_attention = true;
    settle_finished(slot);
    if (--slot.checks_left != 0) next_check_ = now + check_interval;
  }
}

void ThreadSlots::settle_finished(ThreadSlot& slot) noexcept {
  Slice& rest = slot.unsettled;
  if (rest.count <= 1) return;
  const ItemIndex count = slot.run.item.load(std::memory_order_acquire) - rest.first;
  if (count != 0 && !is_group(*rest.job)) scheduler_.settle({rest.job, rest.first, count}, Status::succeeded);
  rest = rest.after(count);
}

}  // namespace isopool::detail
