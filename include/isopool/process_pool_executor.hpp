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

/// Runs tasks in worker processes, so that one which crashes fails its own future and nothing else.
///
/// Workers see the program's memory as it is when the pool, or its ForkServer, is constructed. The
/// destructor waits for submitted work, then ends the workers and every process that they started.
class ProcessPoolExecutor : public detail::BasicExecutor<detail::WireCalls<true>> {
 public:
  ProcessPoolExecutor();
  explicit ProcessPoolExecutor(int max_workers);
  explicit ProcessPoolExecutor(const PoolOptions& options);

  /// Changes `max_workers()`, and never waits. The workers with the highest indexes end after their tasks.
  void resize(int max_workers) { backend()->resize(max_workers); }

  /// The live workers.
  [[nodiscard]] std::vector<pid_t> worker_pids() const;

 private:
  /// A template, so that `{}` as an argument never means this one.
  template <std::same_as<detail::ProcessPool> Pool>
  explicit ProcessPoolExecutor(const std::shared_ptr<Pool>& pool) noexcept;

  detail::ProcessPool& pool_;
};

}  // namespace isopool
