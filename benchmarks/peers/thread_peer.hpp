// What the thread pools that isopool is compared with have in common.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <future>
#include <vector>

namespace bench {

struct ThreadPeer {
  static std::vector<pid_t> worker_pids() { return {}; }
  static std::int64_t get(std::future<std::int64_t> future) { return future.get(); }
};

// The cheapest way to a future on a pool that has none: the promise moves with the task.
struct Addition {
  std::int64_t a;
  std::int64_t b;
  mutable std::promise<std::int64_t> sum = {};  // oneTBB calls its tasks as const

  void operator()() const { sum.set_value(a + b); }
};

}  // namespace bench
