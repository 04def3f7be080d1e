// Aggregates for designated initializers. Counts and limits count a map's items, not its chunks.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "isopool/detail/codec/initializer.hpp"
#include "isopool/progress.hpp"
#include "isopool/sandbox.hpp"
#include "isopool/start_method.hpp"
#include "isopool/task_report.hpp"
#include "isopool/timeout.hpp"

namespace isopool {

class ForkServer;

struct PoolOptions {
  /// From 1 to 4,096. By default `usable_cpus()` processes, or min(32, that + 4) threads.
  std::optional<int> max_workers{};
  /// A `void()` callable that each worker runs once, before its tasks.
  detail::Initializer initializer{};
  /// `submit` blocks while this many tasks wait, except on the pool's own threads.
  std::optional<std::size_t> max_pending{};
  /// A worker is replaced after this many tasks.
  std::optional<std::size_t> max_tasks_per_worker{};
  /// Bytes that a worker process may allocate beyond what it inherited.
  std::optional<std::size_t> memory_limit{};
  /// Sockets and pipes that worker processes may use, at most 250.
  std::vector<int> keep_descriptors{};
  /// Where worker processes are forked from. By default the pool makes a server of its own.
  ForkServer* fork_server = nullptr;
  /// The longest that the initializer may take. Past it, the worker is killed and its start has failed.
  /// Under `spawn`, it also limits the static initializers of the fresh run.
  Timeout start_timeout{};
  /// Bytes of stack that a task can use. By default `ulimit -s`: at least 8 MiB, and 256 MiB for "unlimited".
  std::optional<std::size_t> stack_size{};
  /// How the pool makes its server, unless `fork_server` names one. With `spawn` the initializer must be a
  /// task.
  StartMethod start_method = StartMethod::fork;
  /// A worker that has been idle this long ends, and comes back when there is work.
  Timeout idle_timeout{};
  /// Gets the report of every task and item, as a callback, and never two at once.
  std::function<void(const TaskReport&)> on_task_done{};
  /// The threads that OpenMP, OpenBLAS, MKL and BLIS use in a worker process. By default the CPUs divided by
  /// `max_workers`, unless the library's own environment variable is set. Thread pools ignore it.
  std::optional<int> threads_per_worker{};
  /// Confines every worker process and actor. It implies `spawn`, and a `memory_limit` of 2 GiB unless one is
  /// given.
  std::optional<Sandbox> sandbox{};
};

struct TaskOptions {
  /// A limit on run time, queueing not counted. A worker process is killed; a thread is asked to stop.
  Timeout timeout{};
  /// Further attempts after a worker's death; none after an exception, a timeout or `kill()`.
  int retries = 0;
  /// Higher starts first, and equals in the order of submission.
  int priority = 0;
  /// Counts queueing too. A task that has not started by then never does, and a running one times out.
  std::optional<std::chrono::steady_clock::time_point> deadline{};
  /// Keeps a TaskReport for the `report()` of the future or outcome.
  bool report = false;
  /// The same, and what a worker process prints goes into the report in place of the program's streams.
  bool capture_output = false;
  /// The user's own number, as for a request. `this_task::tag()` gives it, and so does the task's report.
  std::uint64_t tag = 0;
};

struct MapOptions {
  /// Applies to each item.
  TaskOptions task{};
  /// One deadline for reading all results. Past it the rest is cancelled.
  Timeout timeout{};
  /// Items that travel together. By default it follows their measured cost.
  std::optional<std::size_t> chunk_size{};
  /// Most items read ahead of the consumer. By default a sized input is submitted whole.
  std::optional<std::size_t> buffer_size{};
  /// False yields results as they complete.
  bool ordered = true;
  /// Called at most ten times a second, never twice at once, and once at the end.
  std::function<void(const Progress&)> on_progress{};
};

struct StreamOptions {
  /// `retries` is refused.
  TaskOptions task{};
  /// The most unread values. By default that is bounded in bytes too.
  std::optional<std::size_t> buffer_size{};
};

struct ShutdownOptions {
  bool wait = true;
  /// Cancel what has not started.
  bool cancel_futures = false;
  /// Also `kill()` what has. Implies `cancel_futures`.
  bool kill_running = false;
};

/// `submitted` is the sum of the five counts after it.
struct PoolStats {
  std::uint64_t submitted = 0;
  std::uint64_t pending = 0;
  std::uint64_t running = 0;
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  std::uint64_t cancelled = 0;
  /// Deaths of a worker in a task, whether or not the task was then retried.
  std::uint64_t crashes = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t retries = 0;
  std::uint64_t workers_started = 0;

  friend bool operator==(const PoolStats&, const PoolStats&) = default;
};

}  // namespace isopool
