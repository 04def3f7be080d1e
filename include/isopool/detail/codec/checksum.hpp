#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace isopool::detail {

using Word = std::uint64_t;

[[nodiscard]] constexpr std::size_t words_for(std::size_t bytes) noexcept {
  return (bytes + sizeof(Word) - 1) / sizeof(Word);
}

/// Fletcher's sum of all the words that have passed through a ring. Those of an earlier lap do not pass
/// again.
class Checksum {
 public:
  void add(Word word) noexcept { sum_of_sums_ += sum_ += word; }
  void add_zeros(std::size_t count) noexcept { sum_of_sums_ += count * sum_; }
  /// Does the same for each word that it copies, several at a time.
  void copy_and_add(Word* to, const void* from, std::size_t count) noexcept;

  /// Returns a word that publishes all up to `position`: 32 bits of the checksum, above 32 of the position.
  [[nodiscard]] Word head_at(std::uint64_t position) const noexcept {
    return (sum_of_sums_ + std::rotl(sum_, 29)) * odd_constant >> 32 << 32 |
           static_cast<std::uint32_t>(position);
  }

 private:
  static constexpr Word odd_constant = 0x9e3779b97f4a7c15;

  Word sum_ = odd_constant;  // so that zeroed memory is no valid ring
  Word sum_of_sums_ = 0;
};

}  // namespace isopool::detail
