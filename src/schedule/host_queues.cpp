#include "schedule/host_queues.hpp"

#include <algorithm>

#include "future/out_of_memory.hpp"
#include "isopool/errors.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {

void HostQueues::add(HostCallable& function, HostCall& call) {
  const auto item = items_.try_emplace(key_of(call.slice)).first;
  Queue* queue = nullptr;
  try {
    queue = &queue_for(function);
  } catch (...) {
    if (item->second.calls == 0) items_.erase(item);
    throw;
  }
  ++item->second.calls;
  call.function = &function;
  note_arrival(call);
  // The overflow goes first, or its posts might wait for ever behind those of other tasks.
  const bool is_full =
      queue->calls.size() >= most_calls || queue->bytes >= most_bytes || !queue->overflow.empty();
  if (is_full && call.kind == HostCall::Kind::paced_post) return queue->overflow.push_back(call);
  admit(*queue, call);
}

void HostQueues::note_arrival(HostCall& call) noexcept {
  call.slice.job->scheduling.has_host_calls = true;
  call.retries_seen = scheduler_.worker_counts.retries;
  if (call.kind != HostCall::Kind::post) waiting_.push_back(call);
}

HostQueues::Queue& HostQueues::queue_for(HostCallable& function) {
  const auto [entry, is_new] = queues_.try_emplace(function.name());
  Queue& queue = entry->second;
  if (!is_new) return queue;
  try {
    if (function.join_line(scheduler_)) ready_.push_back(queue);
  } catch (...) {
    queues_.erase(entry);
    throw;
  }
  queue.function = std::static_pointer_cast<HostCallable>(function.shared_from_this());
  return queue;
}

void HostQueues::admit(Queue& queue, HostCall& call) noexcept {
  queue.calls.push_back(call);
  queue.bytes += call.bytes;
  if (call.kind == HostCall::Kind::paced_post) answer(call);
}

void HostQueues::answer(HostCall& call) noexcept {
  call.among_waiting.unlink();
  call.answer();
  scheduler_.relief.retire_unneeded_spare();
}

[[gnu::noinline, gnu::cold]] bool HostQueues::try_hold_back(const Slice& slice, Status ending,
                                                            const std::exception_ptr& error) noexcept {
  const ItemKey first = key_of(slice);
  const auto is_ending = [&](ItemKey key) {
    return key.first == slice.job && key.second >= first.second && key.second < slice.end();
  };
  // An item ends during its call only if its worker has died, and that waits no more.
  waiting_.remove_if([&](const HostCall& call) { return is_ending(key_of(call.slice)); });
  auto item = items_.lower_bound(first);
  if (item == items_.end() || !is_ending(item->first)) return false;
  // The items between those with calls are settled now.
  ItemIndex next = slice.first;
  for (; item != items_.end() && is_ending(item->first); ++item) {
    const Slice held = is_group(*slice.job) ? slice : Slice{slice.job, item->first.second, 1};
    if (held.first != next) scheduler_.settle({slice.job, next, held.first - next}, ending, error);
    next = held.end();
    item->second.ending = {held, ending, error};
    scheduler_.note_held_back(*slice.job, true);
  }
  if (next != slice.end()) scheduler_.settle({slice.job, next, slice.end() - next}, ending, error);
  return true;
}

bool HostQueues::has_ended(const Job& job) const noexcept {
  const auto item = items_.find({&job, 0});
  return job.size == 1 && item != items_.end() && item->second.ending;
}

bool HostQueues::begin_turn(const HostCallable& function) noexcept {
  const auto entry = queues_.find(function.name());
  if (entry->second.calls.empty() && entry->second.overflow.empty()) {
    queues_.erase(entry);
    return false;
  }
  ready_.push_back(entry->second);
  return true;
}

std::shared_ptr<HostCallable> HostQueues::claim() noexcept {
  if (ready_.empty()) return nullptr;
  const Queue& queue = ready_.front();
  ready_.pop_front();
  return queue.function;
}

void HostQueues::take(const HostCallable& function, Batch& batch) noexcept {
  // Enough to spread the cost of the lock. A batch has one item's posts, so no other item waits for its end.
  constexpr std::size_t most_posts = 256;
  Queue& queue = queues_.find(function.name())->second;
  if (queue.calls.size() <= most_calls / 2 && queue.bytes <= most_bytes / 2) {
    queue.overflow.clear_and_dispose([&](HostCall* call) ISOPOOL_LOCKS_UNCHECKED { admit(queue, *call); });
  }
  while (!queue.calls.empty() && batch.size() != most_posts) {
    HostCall& next = queue.calls.front();
    if (!batch.empty() &&
        (batch.back().kind == HostCall::Kind::call || key_of(batch.back().slice) != key_of(next.slice)))
      return;
    queue.calls.pop_front();
    queue.bytes -= next.bytes;
    batch.push_back(next);
  }
}

void HostQueues::close(Batch& batch) noexcept {
  for (auto call = batch.begin(); call != batch.end();) {
    const ItemKey key = key_of(call->slice);
    std::size_t count = 0;
    for (; call != batch.end() && key_of(call->slice) == key; ++call, ++count) {
      if (call->kind == HostCall::Kind::call) answer(*call);
    }
    close_item(key, count);
  }
}

void HostQueues::close_item(ItemKey key, std::size_t calls) noexcept {
  const auto item = items_.find(key);
  item->second.calls -= calls;
  if (item->second.calls != 0) return;
  const std::optional<Ending> ending = std::move(item->second.ending);
  items_.erase(item);
  if (!ending) return;
  scheduler_.note_held_back(*ending->slice.job, false);
  scheduler_.settle(ending->slice, ending->status, ending->error);
  scheduler_.user_threads.take_over(scheduler_.deferred);  // a callback must not hold up other calls
}

bool HostQueues::keep_turn(HostCallable& function) noexcept {
  const auto entry = queues_.find(function.name());
  if (!entry->second.calls.empty() || !entry->second.overflow.empty()) return !function.try_rejoin_line();
  queues_.erase(entry);
  return false;
}

bool HostQueues::refuse_calls(std::uint64_t function, const WatchedPool::CallFilter& filter,
                              bool only_ask) noexcept {
  const auto is_awaited = [&](const HostCall& call) { return filter(call.caller()); };
  Batch refused;
  {
    const Scheduler::Lock lock(scheduler_);
    const auto entry = queues_.find(function);
    if (entry == queues_.end()) return false;
    Queue& queue = entry->second;
    if (only_ask)
      return std::ranges::any_of(queue.calls, is_awaited) || std::ranges::any_of(queue.overflow, is_awaited);
    queue.overflow.remove_and_dispose_if(
        is_awaited, [&](HostCall* call) ISOPOOL_LOCKS_UNCHECKED { admit(queue, *call); });
    queue.calls.remove_and_dispose_if(is_awaited, [&](HostCall* call) {
      queue.bytes -= call->bytes;
      refused.push_back(*call);
    });
  }
  if (refused.empty()) return false;
  for (HostCall& call : refused) {
    call.refuse(make_error([] {
      return Deadlock(
          "a task has called a host function that is waiting for this task, and a function's calls run one "
          "at a time; give the task a HostFunction of its own");
    }));
  }
  const Scheduler::Lock lock(scheduler_);
  close(refused);
  return true;
}

}  // namespace isopool::detail
