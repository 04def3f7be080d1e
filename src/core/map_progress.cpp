#include "core/map_progress.hpp"

#include <utility>

#include "os/clock.hpp"

namespace isopool::detail {

MapProgress::MapProgress(std::function<void(const Progress&)> callback, std::optional<std::size_t> total)
    : total_(total), callback_(std::move(callback)) {}

void MapProgress::count(std::size_t items, bool failed, CallbackQueue& due) {
  (failed ? failed_ : succeeded_) += items;
  const bool is_last = failed_ + succeeded_ == total_;
  if (is_last || (os::coarse_now() >= next_report_.load() && !report_is_queued_.exchange(true))) {
    due.push(make_callback([self = shared_from_this(), is_last](CallbackQueue&) { self->report(is_last); }));
  }
}

void MapProgress::finish() noexcept {
  CallbackQueue due;
  due.push(make_callback([this](CallbackQueue&) { report(true); }));
  due.run();
}

void MapProgress::report(bool is_last) {
  constexpr std::chrono::milliseconds interval(100);
  const std::lock_guard lock(mutex_);
  next_report_ = Clock::now() + interval;
  report_is_queued_ = false;
  if (!callback_) return;

  Progress progress{};
  progress.failed = failed_;
  progress.done = progress.failed + succeeded_;
  progress.total = total_;
  if (is_last) {
    progress.total = total_.value_or(progress.done);
    std::exchange(callback_, nullptr)(progress);
  } else if (progress.done != total_) {
    callback_(progress);
  }
}

}  // namespace isopool::detail
