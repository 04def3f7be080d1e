#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>

#include "isopool/detail/map/map_input.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail {

/// Which items of a `reduce` or `fold` make up a group. A floating-point sum depends on that, so this must
/// not look at the pool, or at what anything costs.
class Grouping {
 public:
  Grouping(MapUse use, std::optional<std::size_t> length, std::optional<std::size_t> chunk_size) noexcept
      : groups_(use == MapUse::fold ? 128 : 512), largest_(use == MapUse::fold ? 1 << 18 : 1 << 15) {
    if (length) size_ = std::clamp<std::size_t>((*length + groups_ - 1) / groups_, 1, largest_);
    if (chunk_size) size_ = std::min(*chunk_size, ChunkSizer::largest_fixed);
  }

  /// Returns the size of the group that begins with that item. Without a length, groups grow with the input,
  /// but in the end only as its square root, since a window of them is held in memory.
  [[nodiscard]] std::size_t size_at(std::size_t index) const noexcept {
    if (size_ != 0) return size_;
    const auto root = static_cast<std::size_t>(std::sqrt(static_cast<double>(index)));
    return std::clamp<std::size_t>(std::min(index / (groups_ / 8), 4 * root), 1, largest_);
  }

 private:
  std::size_t groups_;  // enough for many workers to end together; fewer for `fold`, whose sums are large
  std::size_t largest_;
  std::size_t size_ = 0;
};

}  // namespace isopool::detail
