#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace isopool::detail {

/// How many items of a map's input are read before they are submitted. Batches start small, so that workers
/// start while a slow input is still being read, and grow faster if it proves quick.
class BatchSizer {
 public:
  [[nodiscard]] std::size_t next(std::size_t submitted, int workers) const noexcept {
    constexpr std::size_t largest_slow = 1024;
    // However cheap the items are thought to be, the first ones go to a worker each.
    if (submitted < static_cast<std::size_t>(workers)) return 1;
    return std::max(std::min(submitted, largest_slow), quick_);
  }

  void observe(std::size_t items, std::chrono::nanoseconds elapsed, std::size_t largest) noexcept {
    constexpr std::chrono::nanoseconds moment = std::chrono::microseconds(200);
    const auto fitting = static_cast<std::size_t>(moment * static_cast<std::int64_t>(items) /
                                                  std::max(elapsed, std::chrono::nanoseconds(1)));
    quick_ = std::min(fitting, largest);
  }

 private:
  std::size_t quick_ = 0;  // items that are read in a moment
};

}  // namespace isopool::detail
