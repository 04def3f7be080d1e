#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "isopool/detail/schedule/wire_job.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {

/// Turns the encoded outcomes of a process or MPI pool into settled items. A small plain value is loaded at
/// once, under the lock. Any other outcome is loaded by the thread that waits for it, or by the loader
/// thread.
class ResultLoader {
 public:
  /// One item's value, or the exception of each of some items.
  struct Outcome {
    Slice items;
    bool is_error = false;
    Payload payload;
    // Set by loading.
    Status ending = Status::cancelled;
    std::exception_ptr error{};
  };
  /// A thread that waits for a job, and so may as well load one outcome of it.
  struct Waiter {
    const Job* job = nullptr;
    std::optional<Outcome> outcome;
  };

  explicit ResultLoader(Scheduler& scheduler) noexcept : scheduler_(scheduler) {}

  /// Loads small plain values for the slice's first items, and says whether it did. So that a map's reader is
  /// woken once for many items, those are settled only by `flush()`.
  [[nodiscard]] bool try_load_now(const Slice& slice, const ValueRow& values) noexcept ISOPOOL_LOCKED;
  void flush() noexcept ISOPOOL_LOCKED {
    if (loaded_.job != nullptr) scheduler_.settle(std::exchange(loaded_, {}), Status::succeeded);
  }
  /// Gives the outcome to the waiter if it is that one's, and otherwise to the loading thread.
  void load_later(Outcome outcome, Waiter* waiter = nullptr) noexcept ISOPOOL_LOCKED;
  /// The waiter loads its outcome with this. Under `kill_running`, the items are cancelled instead.
  void load(Outcome outcome) noexcept ISOPOOL_UNLOCKED { load({&outcome, 1}); }
  /// Outcomes that wait to be loaded, or are being.
  [[nodiscard]] std::size_t loading() const noexcept ISOPOOL_LOCKED { return loading_; }

 private:
  static constexpr std::size_t largest_quick_value = 4096;  // at worst some hundred allocations
  /// What such a value from a sandbox may cost under the lock. A few bytes can stand for many empty elements.
  static constexpr std::size_t quick_budget = 8 * largest_quick_value;
  /// A low `result_limit` is not to hide why a task has failed.
  static constexpr std::size_t least_error_limit = std::size_t{1} << 20;

  void load_sandboxed_row(WireJob& job, ItemIndex first, const ValueRow& values) const ISOPOOL_LOCKED;
  [[nodiscard]] bool try_queue(Outcome&& outcome) noexcept ISOPOOL_LOCKED;
  void load_queued() noexcept ISOPOOL_UNLOCKED;
  void load(std::span<Outcome> outcomes) noexcept ISOPOOL_UNLOCKED;
  void decode(Outcome& outcome, WireJob& job) noexcept ISOPOOL_UNLOCKED;

  Scheduler& scheduler_;
  Slice loaded_ ISOPOOL_GUARDED_BY(pool_lock);                 // and not yet settled
  std::vector<Outcome> queued_ ISOPOOL_GUARDED_BY(pool_lock);  // if any, `load_queued()` has been posted
  std::size_t loading_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
};

}  // namespace isopool::detail
