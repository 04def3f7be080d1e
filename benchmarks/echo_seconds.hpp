// Times bytes that go to a worker and back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "contenders.hpp"

namespace bench {

using Payload = std::vector<std::uint64_t>;

inline Payload identity(Payload payload) { return payload; }
ISOPOOL_TASK(identity);

inline double echo_seconds(ProcessPool& pool, std::size_t bytes, int samples) {
  Payload sent(bytes / sizeof(std::uint64_t));
  std::iota(sent.begin(), sent.end(), 1);
  Payload received;
  const Action verify = [&] { check(std::exchange(received, Payload()) == sent, "the payload is intact"); };
  return measure({.samples = samples, .untimed = verify},
                 [&] { received = pool.submit(identity, sent).take(); })
      .wall;
}

}  // namespace bench
