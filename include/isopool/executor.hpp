#pragma once

#include <concepts>
#include <optional>
#include <span>

#include "isopool/detail/types/sample_task.hpp"
#include "isopool/future.hpp"
#include "isopool/map_results.hpp"
#include "isopool/options.hpp"

namespace isopool {

/// Every pool models this concept. Constrain a template on it to write code that runs on threads and
/// processes alike.
template <class Pool>
concept Executor = requires(Pool& pool, detail::SampleTask task, std::span<const int> items) {
  { pool.submit(task, 0) } -> std::same_as<Future<int>>;
  { pool.submit(TaskOptions{}, task, 0) } -> std::same_as<Future<int>>;
  { pool.try_submit(task, 0) } -> std::same_as<std::optional<Future<int>>>;
  { pool.map(task, items) } -> std::same_as<MapResults<int>>;
  { pool.map(MapOptions{}, task, items) } -> std::same_as<MapResults<int>>;
  pool.shutdown(ShutdownOptions{});
  { pool.max_workers() } -> std::same_as<int>;
  { pool.stats() } -> std::same_as<PoolStats>;
};

}  // namespace isopool
