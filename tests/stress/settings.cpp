#include "settings.hpp"

#include <charconv>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>

namespace faults {
namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

unsigned parse_seed(const std::string& text) {
  unsigned seed = 0;
  const char* const last = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(text.data(), last, seed);
  if (error != std::errc() || stop != last) {
    throw std::invalid_argument("ISOPOOL_STRESS_SEED must be a whole number under 2^32, not " + text);
  }
  return seed;
}

unsigned announced_seed() {
  static const unsigned seed = [] {
    const std::string chosen = setting("ISOPOOL_STRESS_SEED");
    return chosen.empty() ? std::random_device()() : parse_seed(chosen);
  }();
  std::cout << "ISOPOOL_STRESS_SEED=" << seed << '\n' << std::flush;
  return seed;
}

}  // namespace

bool is_long_run() {
  const std::string form = setting("ISOPOOL_STRESS");
  if (form.empty() || form == "brief" || form == "long") return form == "long";
  throw std::invalid_argument("ISOPOOL_STRESS must be brief or long, not " + form);
}

int brief_or_long(int brief, int full) { return is_long_run() ? full : brief; }

StressTest::StressTest() : dice_(announced_seed()) {}

}  // namespace faults
