#pragma once

#include <sys/types.h>

#include <concepts>
#include <memory>
#include <vector>

#include "isopool/detail/basic_executor.hpp"
#include "isopool/detail/process/coverage.hpp"
#include "isopool/detail/process/wire_call.hpp"
#include "isopool/options.hpp"
#include "isopool/task.hpp"

namespace isopool {

namespace detail {
class ProcessPool;
}

/// Runs tasks in worker processes, so that a task which crashes fails its own future and nothing else.
/// `submit`, `map` and the other members that all pools share are in detail/basic_executor.hpp.
///
/// By default, workers see the program's memory as it was when the pool, or its ForkServer, was constructed.
/// The destructor waits for all submitted work, and then ends the workers and every process that they
/// started.
class ProcessPoolExecutor : public detail::BasicExecutor<detail::WireCalls<true>> {
 public:
  /// Makes the pool and starts all its workers. By default there are `usable_cpus()` of them.
  ProcessPoolExecutor();
  explicit ProcessPoolExecutor(int max_workers);
  explicit ProcessPoolExecutor(const PoolOptions& options);

  /// Changes `max_workers()` without waiting. When the pool shrinks, the workers with the highest indexes end
  /// after their current tasks.
  void resize(int max_workers) { backend()->resize(max_workers); }

  /// Lists the live worker processes, including those of actors.
  [[nodiscard]] std::vector<pid_t> worker_pids() const;

 private:
  /// A template, so that `{}` as an argument never means this one.
  template <std::same_as<detail::ProcessPool> Pool>
  explicit ProcessPoolExecutor(const std::shared_ptr<Pool>& pool) noexcept;

  detail::ProcessPool& pool_;
};

}  // namespace isopool
