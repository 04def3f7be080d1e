#include "unit/private_types_twin.hpp"

#include <vector>

namespace {

struct ParseError {
  long offset = 0;
};
struct Unregistered {
  char code = 0;
};
struct Scaled {
  Scaled() = default;
  Scaled(long number) : values{2 * number} {}  // NOLINT(*-explicit-*)
  void serialize(auto& archive, unsigned /*version*/) { archive& values[0]; }
  std::vector<long> values{0};
};

}  // namespace

ISOPOOL_EXCEPTION(ParseError);

void twin::throw_unregistered() { throw Unregistered(); }

long twin::offset_of_parse_error(isopool::ProcessPoolExecutor& pool, long offset) {
  try {
    pool.submit([](long at) { throw ParseError{at}; }, offset).result();
  } catch (const ParseError& error) {
    return error.offset;
  }
  return -1;
}

long twin::read_scaled(isopool::ProcessPoolExecutor& pool, const isopool::Broadcast<long>& number) {
  return pool.submit([](const Scaled& scaled) { return scaled.values[0]; }, number).result();
}
