#include "isopool/detail/codec/checksum.hpp"

#include <cstring>

namespace isopool::detail {

// The words are summed in four lanes, which do not wait for each other.
void Checksum::copy_and_add(Word* to, const void* from, std::size_t count) noexcept {
  using Pair [[gnu::vector_size(2 * sizeof(Word))]] = Word;
  const auto* source = static_cast<const std::byte*>(from);
  const auto copy = [&]<class T>(T value) {
    std::memcpy(&value, source, sizeof value);
    std::memcpy(to, &value, sizeof value);
    source += sizeof value;
    to += words_for(sizeof value);
    return value;
  };
  Pair low{};
  Pair high{};
  Pair sums{};
  for (std::size_t block = 0; block != count / 4; ++block) {
    low += copy(Pair{});
    high += copy(Pair{});
    sums += low + high;
  }
  sum_of_sums_ += 4 * (count / 4 * sum_ + sums[0] + sums[1]) - low[1] - 2 * high[0] - 3 * high[1];
  sum_ += low[0] + low[1] + high[0] + high[1];
  for (std::size_t i = 0; i != count % 4; ++i) add(copy(Word{}));
}

}  // namespace isopool::detail
