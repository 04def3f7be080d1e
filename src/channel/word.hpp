// A crashing task may first write anywhere. Words that a worker can reach are therefore stored scrambled:
// zeros, small numbers and stray pointers all unscramble to huge values, which no reader accepts.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "isopool/detail/codec/checksum.hpp"

namespace isopool::detail {

using SharedWord = std::atomic<Word>;
static_assert(SharedWord::is_always_lock_free, "a lock inside an atomic would not work between processes");

inline constexpr std::size_t cache_line = 64;

[[nodiscard]] constexpr Word scramble(Word plain) noexcept {
  return (plain * 0x9e3779b97f4a7c15) ^ 0x5bd1e9955bd1e995;
}
[[nodiscard]] constexpr Word unscramble(Word scrambled) noexcept {
  return (scrambled ^ 0x5bd1e9955bd1e995) * 0xf1de83e19937733d;
}

static_assert(unscramble(scramble(12345)) == 12345);
static_assert(unscramble(0) >> 56 != 0 && unscramble(~Word{0}) >> 56 != 0);

/// Counts the calls that a pool has posted. A claim word has 51 bits for it: decades, at millions a second.
using Ticket = std::uint64_t;

}  // namespace isopool::detail
