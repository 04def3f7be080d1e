// What the tests know about the job that `launch` starts for them.
#pragma once

#include <vector>

#include "contract/harness.hpp"
#include "mpi/own_rank.hpp"

namespace isopool::test {

inline constexpr int rank_count = 3;

ISOPOOL_TASK(own_rank);

// Has every worker run `task(gate, args...)`, which must pass the gate. The futures are in no special order.
template <class Task, class... Args>
auto on_every_worker(MpiPoolExecutor& pool, Task task, const Args&... args) {
  const auto gate = Gate::create();
  std::vector<decltype(pool.submit(task, gate, args...))> futures(
      static_cast<std::size_t>(pool.max_workers()));
  for (auto& future : futures) future = pool.submit(task, gate, args...);
  gate.wait_for_arrivals(pool.max_workers());
  gate.open();
  return futures;
}

}  // namespace isopool::test
