#pragma once

#include "isopool/detail/basic_executor.hpp"
#include "isopool/detail/thread/local_call.hpp"
#include "isopool/options.hpp"

namespace isopool {

/// Runs any callable on a pool of threads. The destructor waits for all submitted work. `submit`, `map` and
/// the other members that all pools share are in detail/basic_executor.hpp.
class ThreadPoolExecutor : public detail::BasicExecutor<detail::LocalCalls> {
 public:
  /// Makes the pool. It starts a thread only when a task finds no idle one.
  ThreadPoolExecutor();
  explicit ThreadPoolExecutor(int max_workers);
  explicit ThreadPoolExecutor(const PoolOptions& options);

  /// Changes `max_workers()` without waiting. When the pool shrinks, the workers with the highest indexes end
  /// after their current tasks.
  void resize(int max_workers) { backend()->resize(max_workers); }
};

}  // namespace isopool
