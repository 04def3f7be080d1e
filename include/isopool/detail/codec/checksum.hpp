#pragma once

#include <cstddef>
#include <cstdint>

namespace isopool::detail {

using Word = std::uint64_t;

[[nodiscard]] constexpr std::size_t words_for(std::size_t bytes) noexcept {
  return (bytes + sizeof(Word) - 1) / sizeof(Word);
}

/// A polynomial hash of all the words that have passed through a ring. Those of an earlier lap do not pass
/// again.
class Checksum {
 public:
  void add(Word word) noexcept { hash_ = (hash_ + word) * factor; }
  /// Does the same for each word that it copies, several at a time.
  void copy_and_add(Word* to, const void* from, std::size_t count) noexcept;

  /// Returns a word that publishes all up to `position`. Its lower half is that of the position, and its
  /// upper half checks both the words and the position.
  [[nodiscard]] Word head_at(std::uint64_t position) const noexcept {
    return upper_half() + spread(position);
  }

  /// The two parts of a head. A sum of positions spreads to the sum of their spreads.
  [[nodiscard]] Word upper_half() const noexcept { return hash_ >> 32 << 32; }
  [[nodiscard]] static constexpr Word spread(std::uint64_t position) noexcept {
    return position * (factor << 32 | 1);
  }

 private:
  static constexpr Word factor = 0x9e3779b97f4a7c15;  // odd, so that no change in a word is ever shifted out

  Word hash_ = factor;  // so that zeroed memory is no valid ring
};

}  // namespace isopool::detail
