#include "schedule/result_loader.hpp"

#include <algorithm>
#include <new>

#include "future/out_of_memory.hpp"

namespace isopool::detail {

bool ResultLoader::try_load_now(const Slice& slice, const ValueRow& values) noexcept {
  auto& job = static_cast<WireJob&>(*slice.job);
  if (!job.has_plain_result || values.first.size() > largest_quick_value) return false;
  try {
    job.load_row(slice.first, values);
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
    Reader reader(outcome.payload.bytes(), outcome.payload.attachments());
    if (outcome.is_error) {
      outcome.error = is_memory_short() ? out_of_memory() : job.load_error(reader);
    } else {
      job.load(outcome.items.first, reader);
    }
  } catch (...) {
    outcome.error = serialization_failure("load the result");
  }
  outcome.ending = outcome.error ? Status::failed : Status::succeeded;
}

}  // namespace isopool::detail
