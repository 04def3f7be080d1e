#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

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

/// A worker's copy of that one item's arguments, which it changes into those of each item in turn.
class CountedArguments {
 public:
  CountedArguments() = default;
  CountedArguments(std::byte* arguments, ArgumentCounter counter) noexcept
      : arguments_(arguments), counter_(counter) {
    add(std::uint64_t{counter.skipped} - 1);
  }

  explicit operator bool() const noexcept { return arguments_ != nullptr; }

  /// Returns the next item's arguments, which are of those types.
  template <class... Values>
  [[nodiscard]] const std::byte* next() const noexcept {
    if constexpr (sizeof...(Values) == 1) {
      add_to<std::make_unsigned_t<Values>...>(arguments_, 1);
    } else {
      add(1);
    }
    return arguments_;
  }

 private:
  template <class Integer>
  static void add_to(std::byte* place, std::uint64_t steps) noexcept {
    Integer value = 0;
    std::memcpy(&value, place, sizeof value);
    value += static_cast<Integer>(steps);
    std::memcpy(place, &value, sizeof value);
  }
  void add(std::uint64_t steps) const noexcept {
    std::byte* const place = arguments_ + counter_.offset;
    counter_.size == sizeof(std::uint64_t) ? add_to<std::uint64_t>(place, steps)
                                           : add_to<std::uint32_t>(place, steps);
  }

  std::byte* arguments_ = nullptr;
  ArgumentCounter counter_;
};

}  // namespace isopool::detail
