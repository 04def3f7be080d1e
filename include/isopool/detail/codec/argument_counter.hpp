#pragma once

#include <concepts>
#include <cstdint>

namespace isopool::detail {

/// Counting one up gives what converting each of a range's integers to it would.
template <class T>
concept CountableInteger = std::integral<T> && (sizeof(T) == 4 || sizeof(T) == 8);

/// Describes items whose encoded arguments are the same but for one integer, which counts up. Only one item's
/// arguments then travel.
struct ArgumentCounter {
  explicit operator bool() const noexcept { return size != 0; }
  /// The counter of the same items, from that one on.
  [[nodiscard]] ArgumentCounter from(std::uint32_t item) const noexcept {
    return {offset, size, skipped + item};
  }

  std::uint16_t offset = 0;   // of the integer within an item's arguments
  std::uint16_t size = 0;     // of the integer
  std::uint32_t skipped = 0;  // how far the first item is ahead of the encoded one
};

}  // namespace isopool::detail
