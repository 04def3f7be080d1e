// isopool's executors in the shape that the shared workloads expect, and the groups of its own workloads.
#pragma once

#include <cstdint>
#include <isopool/isopool.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "tiny_tasks.hpp"

namespace bench {

inline std::int64_t sum(std::int64_t a, std::int64_t b) { return a + b; }
ISOPOOL_TASK(sum);

template <class Executor>
struct Isopool : Executor {
  explicit Isopool(int workers = worker_count, isopool::StartMethod start_method = isopool::StartMethod::fork)
      : Executor(isopool::PoolOptions{.max_workers = workers, .start_method = start_method}) {}
  explicit Isopool(const isopool::PoolOptions& options) : Executor(options) {}

  isopool::Future<std::int64_t> add(std::int64_t a, std::int64_t b) { return this->submit(sum, a, b); }
  static std::int64_t get(const isopool::Future<std::int64_t>& future) { return future.result(); }
};

struct ProcessPool : Isopool<isopool::ProcessPoolExecutor> {
  using Isopool::Isopool;
  static constexpr std::string_view name = "isopool";
};

struct SpawnPool : ProcessPool {
  SpawnPool() : ProcessPool(worker_count, isopool::StartMethod::spawn) {}
  static constexpr std::string_view name = "isopool-spawn";
};

struct ThreadPool : Isopool<isopool::ThreadPoolExecutor> {
  static constexpr std::string_view name = "isopool-threads";
  static std::vector<pid_t> worker_pids() { return {}; }
};

Workloads task_workloads();
Workloads computing_workloads();
Workloads data_workloads();
Workloads crash_workloads();
Workloads service_workloads();
Workloads actor_workloads();
Workloads host_workloads();
Workloads growth_workloads();
Workloads sandbox_workloads();

}  // namespace bench
