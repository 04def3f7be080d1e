#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "isopool/progress.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {

/// Calls a map's `on_progress`: at a bounded rate on the pool's callback thread, never twice at once, and
/// once at the end.
class MapProgress : public std::enable_shared_from_this<MapProgress> {
 public:
  MapProgress(std::function<void(const Progress&)> callback, std::optional<std::size_t> total,
              Scheduler& pool);

  /// Runs no user code. After the last item, it leaves the last call in `to_run`.
  void count(std::size_t items, Status ending, CallbackQueue& to_run) noexcept;
  /// Makes the last call, unless that has been made. None follows. By now the input's length may be known.
  void finish(std::optional<std::size_t> total) noexcept;

 private:
  void report();
  /// Needs `mutex_`.
  void call(const std::function<void(const Progress&)>& callback, const Progress& progress) noexcept;
  [[nodiscard]] Progress snapshot(std::optional<std::size_t> total) const noexcept;

  const std::optional<std::size_t> total_;
  Scheduler& pool_;  // it lasts while items are counted
  std::atomic<std::size_t> succeeded_ = 0;
  std::atomic<std::size_t> failed_ = 0;
  std::atomic<std::size_t> settled_ = 0;  // cancelled items too
  std::atomic<bool> is_report_posted_ = false;
  std::atomic<Clock::time_point> next_report_{};
  std::atomic<std::thread::id> caller_{};  // the thread that is in the callback, and so holds `mutex_`

  std::mutex mutex_;                               // guards the rest
  std::function<void(const Progress&)> callback_;  // empty after the last call
  std::optional<std::size_t> reported_;
  /// The total for a last call that the callback itself has caused, as by cancelling items.
  std::optional<std::optional<std::size_t>> postponed_last_;
};

}  // namespace isopool::detail
