// How many items of a map a worker takes at once.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "future/job_extras.hpp"
#include "os/clock.hpp"

namespace isopool::detail {

/// Sizes a map's slices so that each runs for about `target`: long enough to hide the cost of handing it
/// over, and short enough that workers finish together.
class ChunkSizer {
 public:
  static constexpr std::chrono::nanoseconds target = std::chrono::microseconds(200);
  /// After so long, a worker gives the rest of its slice back.
  static constexpr std::chrono::nanoseconds overrun = 5 * target;
  static constexpr ItemIndex largest_adaptive = 8192;
  /// For items that take no memory, either as arguments or as results.
  static constexpr ItemIndex largest_weightless = 65536;
  /// Larger chunks would gain nothing, and an item's place in its batch must fit an ItemIndex.
  static constexpr std::size_t largest_fixed = std::size_t{1} << 30;

  explicit ChunkSizer(std::optional<std::size_t> chunk_size, ItemIndex largest = largest_adaptive) noexcept
      : size_(static_cast<ItemIndex>(std::min(chunk_size.value_or(1), largest_fixed))),
        largest_(largest),
        adapts_(!chunk_size) {}
  /// This one is for a slice that has been cut already. That stays whole unless it overruns.
  ChunkSizer(ItemIndex size, bool adapts, std::uint64_t map_serial) noexcept
      : serial_(map_serial), size_(size), adapts_(adapts), tapers_(false) {}

  [[nodiscard]] bool adapts() const noexcept { return adapts_; }
  [[nodiscard]] ItemIndex largest() const noexcept { return largest_; }
  /// Tells its map from all others. It is never zero.
  [[nodiscard]] std::uint64_t serial() const noexcept { return serial_; }
  [[nodiscard]] ItemIndex size() const noexcept { return size_.load(std::memory_order_relaxed); }

  /// What the same task's items cost before.
  void start_from(ItemIndex size) noexcept {
    size_.store(std::min(size, largest_), std::memory_order_relaxed);
  }
  /// Items that are sure to be submitted next.
  void set_coming(std::size_t items) noexcept { coming_.store(items, std::memory_order_relaxed); }

  /// Slices shrink as the work runs out, so that the last ones are shared evenly.
  [[nodiscard]] ItemIndex cut(ItemIndex available, std::size_t queued, int workers) const noexcept {
    constexpr ItemIndex finest_part = 64;  // of a whole slice: a few times the cost of handing it over
    const ItemIndex whole = size();
    const ItemIndex most = std::min(available, whole);
    if (!adapts_ || !tapers_) return most;
    const std::size_t left = queued + coming_.load(std::memory_order_relaxed);
    const std::size_t share = left / (2 * static_cast<std::size_t>(workers));
    return static_cast<ItemIndex>(
        std::min<std::size_t>(std::max<std::size_t>(share, 1 + whole / finest_part), most));
  }

  /// Shrinks at once, but grows at most fourfold on the evidence of one slice.
  void observe(ItemIndex items, std::chrono::nanoseconds elapsed) noexcept {
    const std::int64_t fitting = target.count() * items / std::max<std::int64_t>(elapsed.count(), 1);
    const ItemIndex most = std::min(std::max(size(), 4 * items), largest_);
    size_.store(static_cast<ItemIndex>(std::clamp<std::int64_t>(fitting, 1, most)),
                std::memory_order_relaxed);
  }

 private:
  static constinit inline std::atomic<std::uint64_t> made = 0;

  std::uint64_t serial_ = ++made;
  std::atomic<ItemIndex> size_;
  ItemIndex largest_ = largest_adaptive;
  std::atomic<std::size_t> coming_ = 0;
  bool adapts_;
  bool tapers_ = true;
};

/// Whether the job is part of a map whose slices follow the cost of its items.
[[nodiscard]] inline bool adapts(const Job& job) noexcept {
  const ChunkSizer* const sizer = chunk_sizer_of(job);
  return sizer != nullptr && sizer->adapts();
}

/// Tells a worker when a slice has proved far dearer than it was cut for, so that it gives the rest back.
class SliceClock {
 public:
  [[nodiscard]] std::chrono::nanoseconds elapsed() const noexcept { return Clock::now() - start_; }

  /// Cheap enough to ask after every item: it reads the precise clock once a tick.
  [[nodiscard]] bool has_overrun() noexcept {
    const Clock::time_point tick = os::coarse_now();
    if (tick == last_tick_) return false;
    last_tick_ = tick;
    return elapsed() > ChunkSizer::overrun;
  }

 private:
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_tick_;
};

}  // namespace isopool::detail
