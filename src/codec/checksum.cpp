#include "isopool/detail/codec/checksum.hpp"

#include <array>
#include <cstring>

namespace isopool::detail {

void Checksum::copy_and_add(Word* to, const void* from, std::size_t count) noexcept {
  // The words of a block are multiplied by powers of the factor, and so do not wait for each other.
  constexpr std::size_t block = 8;
  constexpr auto powers = [] {
    std::array<Word, block> falling{};
    Word power = 1;
    for (std::size_t i = block; i != 0; --i) falling[i - 1] = power *= factor;
    return falling;
  }();
  const auto copy = [&](std::size_t index) {
    Word word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(from) + index * sizeof word, sizeof word);
    return to[index] = word;
  };
  Checksum sum = *this;  // the stores cannot change this copy
  std::size_t done = 0;
  for (; count - done >= block; done += block) {
    Word added = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i != block; ++i) added += copy(done + i) * powers[i];
    sum.hash_ = sum.hash_ * powers.front() + added;
  }
  for (; done != count; ++done) sum.add(copy(done));
  *this = sum;
}

}  // namespace isopool::detail
