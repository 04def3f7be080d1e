#include "schedule/result_loader.hpp"

#include <algorithm>
#include <array>
#include <new>

#include "codec/payload_reader.hpp"
#include "future/out_of_memory.hpp"

namespace isopool::detail {

bool ResultLoader::try_load_now(const Slice& slice, const ValueRow& values) noexcept {
  auto& job = static_cast<WireJob&>(*slice.job);
  if (!job.has_plain_result || values.first.size() > largest_quick_value) return false;
  try {
    if (scheduler_.is_sandboxed()) [[unlikely]] {
      load_sandboxed_row(job, slice.first, values);
    } else {
      job.load_row(slice.first, values);
    }
  } catch (...) {
    return false;  // `load` tries again, and says why
  }
  if (values.count == job.size) {
    scheduler_.settle(slice, Status::succeeded);
    return true;
  }
  if (loaded_.job != slice.job || loaded_.end() != slice.first) {
    flush();
    loaded_ = {slice.job, slice.first};
  }
  loaded_.count += values.count;
  return true;
}

[[gnu::noinline]] void ResultLoader::load_sandboxed_row(WireJob& job, ItemIndex first,
                                                        const ValueRow& values) const {
  for (ItemIndex i = 0; i != values.count; ++i) {
    Budget budget(std::min(scheduler_.result_limit(), quick_budget));
    const Bytes value = values[i];
    if (value.size() > scheduler_.result_limit()) budget.throw_spent();
    // The value may still lie in the worker's ring.
    alignas(std::max_align_t) std::array<std::byte, largest_quick_value> copy;
    copy_bytes(copy.data(), value.data(), value.size());
    Reader reader({copy.data(), value.size()});
    reader.budget = &budget;
    job.load(first + i, reader);
  }
}

void ResultLoader::load_later(Outcome outcome, Waiter* waiter) noexcept {
  flush();
  const Slice items = outcome.items;
  if (waiter != nullptr && waiter->job == items.job && !waiter->outcome) {
    waiter->outcome = std::move(outcome);
  } else if (!try_queue(std::move(outcome))) {
    return scheduler_.settle(items, Status::failed, out_of_memory());
  }
  ++loading_;
  ++scheduler_.lane_of(*items.job).loading;
}

bool ResultLoader::try_queue(Outcome&& outcome) noexcept {
  try {
    queued_.push_back(std::move(outcome));
  } catch (const std::bad_alloc&) {
    return false;
  }
  if (queued_.size() > 1 || scheduler_.user_threads.try_post([this] { load_queued(); })) return true;
  queued_.clear();
  return false;
}

void ResultLoader::load_queued() noexcept {
  // Taking the lock from a submitter costs more than loading a small value, so like outcomes share one. A
  // slow load() then holds back the earlier ones of its group, so groups grow only while they prove quick.
  constexpr std::size_t largest_group = 64;
  constexpr std::chrono::microseconds quick{200};
  std::vector<Outcome> outcomes;
  {
    const Scheduler::Lock lock(scheduler_);
    outcomes.swap(queued_);
  }
  std::size_t most = 1;
  const TaskEntry* proven = nullptr;
  const auto task_of = [](const Outcome& outcome) {
    return static_cast<const WireJob*>(outcome.items.job)->task;
  };
  const auto is_like = [&](const Outcome& outcome) {
    return task_of(outcome) == proven && !outcome.is_error && outcome.payload.size() <= largest_quick_value;
  };
  for (std::span<Outcome> rest = outcomes; !rest.empty();) {
    const auto like = static_cast<std::size_t>(
        std::ranges::find_if_not(rest.first(std::min(most, rest.size())), is_like) - rest.begin());
    const std::span<Outcome> group = rest.first(std::max<std::size_t>(like, 1));
    proven = task_of(group.front());
    const Clock::time_point start = Clock::now();
    load(group);
    most = Clock::now() - start < quick ? std::min(4 * group.size(), largest_group) : 1;
    rest = rest.subspan(group.size());
  }
}

void ResultLoader::load(std::span<Outcome> outcomes) noexcept {
  const OwnThread own(scheduler_);
  bool frees_memory = false;
  for (Outcome& outcome : outcomes) {
    auto& job = static_cast<WireJob&>(*outcome.items.job);
    decode(outcome, job);
    frees_memory |= outcome.payload.holds_shared_memory() || job.payload.holds_shared_memory();
    // Freed first, so that a submit which follows this outcome finds the same pages to reuse.
    outcome.payload.clear();
    if (!is_batch(job)) job.payload.clear();
  }
  DeferredWork own_work;  // this thread may run the destructors of finished jobs itself
  {
    const Scheduler::Lock lock(scheduler_);
    loading_ -= outcomes.size();
    if (frees_memory) scheduler_.user_threads.loader().note_idle_work();
    for (Outcome& outcome : outcomes) {
      --scheduler_.lane_of(*outcome.items.job).loading;
      scheduler_.settle(outcome.items, outcome.ending, outcome.error);
    }
    own_work.finished.swap(scheduler_.deferred.finished);
  }
  for (Outcome& outcome : outcomes) outcome.error = nullptr;
  own_work.run();
}

void ResultLoader::decode(Outcome& outcome, WireJob& job) noexcept {
  if (scheduler_.is_killing_all()) return;
  try {
    const std::size_t limit = scheduler_.result_limit();
    if (outcome.is_error) {
      PayloadReader reader(outcome.payload, limit != 0 ? std::max(limit, least_error_limit) : 0);
      outcome.error = is_memory_short() ? out_of_memory() : job.load_error(*reader);
    } else {
      PayloadReader reader(outcome.payload, limit, job.copies_result_at_once);
      job.load(outcome.items.first, *reader);
    }
  } catch (...) {
    outcome.error = serialization_failure("deserialize the result");
  }
  outcome.ending = outcome.error ? Status::failed : Status::succeeded;
}

}  // namespace isopool::detail
