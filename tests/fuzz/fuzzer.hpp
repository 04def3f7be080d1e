// What each fuzzer defines.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

/// Tries one input, and returns 0.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace isopool::fuzz {

/// Well-formed inputs, from which the others are made. There may be none.
std::vector<std::string> seeds();

/// Ends the run, which then keeps the input, unless that holds.
inline void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\n", claim);
  std::abort();
}

}  // namespace isopool::fuzz
