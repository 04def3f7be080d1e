#include "map/map_progress.hpp"

#include <new>
#include <utility>

namespace isopool::detail {

MapProgress::MapProgress(std::function<void(const Progress&)> callback, std::optional<std::size_t> total,
                         Scheduler& pool)
    : total_(total), pool_(pool), callback_(std::move(callback)) {
  pool.user_threads.start();
}

void MapProgress::count(std::size_t items, Status ending, CallbackQueue& to_run) noexcept {
  if (ending != Status::cancelled) (ending == Status::failed ? failed_ : succeeded_) += items;
  const std::size_t settled = settled_ += items;
  try {
    if (settled == total_) {
      to_run.push(make_callback(
          [self = shared_from_this()](CallbackQueue& /*to_run*/) { self->finish(self->total_); }));
    } else if (!is_report_posted_.exchange(true)) {
      auto later = make_callback([map = weak_from_this()](CallbackQueue& /*to_run*/) {
        if (const std::shared_ptr<MapProgress> self = map.lock()) self->report();
      });
      pool_.user_threads.callbacks().post_at(next_report_, std::move(later));
    }
  } catch (const std::bad_alloc&) {
    is_report_posted_ = false;  // a later report, or finish(), tells of these items
  }
}

Progress MapProgress::snapshot(std::optional<std::size_t> total) const noexcept {
  Progress progress{};
  progress.failed = failed_;
  progress.done = progress.failed + succeeded_;
  progress.total = total;
  return progress;
}

void MapProgress::report() {
  constexpr std::chrono::milliseconds interval(100);
  std::unique_lock lock(mutex_);
  next_report_ = Clock::now() + interval;
  is_report_posted_ = false;  // before the counts are read, so that no item is missed
  const Progress progress = snapshot(total_);
  if (callback_ && progress.done != total_ && std::exchange(reported_, progress.done) != progress.done)
    call(callback_, progress);
  const auto last = std::exchange(postponed_last_, std::nullopt);
  lock.unlock();
  if (last) finish(*last);
}

void MapProgress::finish(std::optional<std::size_t> total) noexcept {
  if (caller_ == std::this_thread::get_id()) {
    postponed_last_.emplace(total);
    return;
  }
  const std::lock_guard lock(mutex_);
  if (callback_) call(std::exchange(callback_, nullptr), snapshot(total));
}

void MapProgress::call(const std::function<void(const Progress&)>& callback,
                       const Progress& progress) noexcept {
  // A thread of the pool may be waiting for the lock, so a shutdown() in the callback must not wait for that.
  const OwnThread own(pool_);
  caller_ = std::this_thread::get_id();
  try {
    callback(progress);
  } catch (...) {
    report_callback_error();
  }
  caller_ = std::thread::id();
}

}  // namespace isopool::detail
