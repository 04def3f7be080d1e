// The option types are aggregates, for use with designated initializers. Wherever they count tasks, each
// item of a map counts as one.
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

/// These options configure a pool. A value that is out of range makes the pool's constructor throw
/// std::invalid_argument.
struct PoolOptions {
  /// The pool has this many workers, from 1 to 4,096. A process pool defaults to `usable_cpus()`, and a
  /// thread pool to 4 more than that, but at most 32.
  std::optional<int> max_workers{};
  /// Each worker runs this `void()` callable once, before its first task. Actors do not run it.
  detail::Initializer initializer{};
  /// `submit` blocks while this many tasks wait to start, except on the pool's own threads.
  std::optional<std::size_t> max_pending{};
  /// A worker is replaced after this many tasks.
  std::optional<std::size_t> max_tasks_per_worker{};
  /// A worker process may allocate this many bytes on top of what it inherited.
  std::optional<std::size_t> memory_limit{};
  /// Worker processes share these descriptors, such as sockets and pipes, with the program. There may be at
  /// most 250.
  std::vector<int> keep_descriptors{};
  /// Worker processes are forked from this server. By default the pool makes a server of its own.
  ForkServer* fork_server = nullptr;
  /// A worker may take this long to finish the initializer, or else its start has failed. Under `spawn`, this
  /// also limits the static initializers.
  Timeout start_timeout{};
  /// A task can use this many bytes of stack. The default is `ulimit -s`, but at least 8 MiB, or 256 MiB if
  /// that limit is "unlimited".
  std::optional<std::size_t> stack_size{};
  /// This says how the pool makes its fork server, if `fork_server` is null. With `spawn`, the initializer
  /// must be a valid task for a process pool.
  StartMethod start_method = StartMethod::fork;
  /// A worker that has been idle this long ends. The pool starts another when there is work for it.
  Timeout idle_timeout{};
  /// This callback gets the report of every task and item, one call at a time.
  std::function<void(const TaskReport&)> on_task_done{};
  /// OpenMP, OpenBLAS, MKL and BLIS use this many threads in each worker process. The default is the CPUs
  /// divided by `max_workers`, unless the library's own environment variable is set. Thread pools ignore it.
  std::optional<int> threads_per_worker{};
  /// This confines every worker process and actor. It implies `spawn`, and a `memory_limit` of 2 GiB unless
  /// you give one.
  std::optional<Sandbox> sandbox{};
  /// An MPI rank that has been silent this long is given up, and its tasks get RankLost. It is at least 100
  /// ms. Long tasks and large transfers are no silence. Other pools ignore it.
  Timeout rank_timeout = std::chrono::seconds(60);
};

/// These options apply to one task. They go before the task, as in `pool.submit({.retries = 1}, task)`.
struct TaskOptions {
  /// The task may run this long, counted from its start in a worker, and then fails with TaskTimeout. A
  /// process pool kills the worker, and a thread pool requests a stop.
  Timeout timeout{};
  /// The pool runs the task again, up to this many times, if its worker dies. It does not retry after an
  /// exception, a timeout or `kill()`.
  int retries = 0;
  /// A task with a higher number starts first. Tasks of equal priority start in order of submission.
  int priority = 0;
  /// The task must have finished by this time, however long it was queued, or it fails with TaskTimeout.
  std::optional<std::chrono::steady_clock::time_point> deadline{};
  /// If true, the pool keeps a TaskReport for the `report()` of the future or outcome.
  bool report = false;
  /// If true, the pool keeps a report, and what a worker process prints goes there instead of to the
  /// program's streams.
  bool capture_output = false;
  /// This is your own number for the task, such as that of a request. It appears in `this_task::tag()` and in
  /// the task's report.
  std::uint64_t tag = 0;
};

/// These options apply to a `map`, `map_with_input`, `for_each`, `reduce` or `fold`.
struct MapOptions {
  /// These options apply to each item.
  TaskOptions task{};
  /// This is one time limit for all the results together. When it expires, reading throws TimeoutError and
  /// the remaining items are cancelled.
  Timeout timeout{};
  /// The pool sends this many items to a worker together. By default the number follows their measured cost.
  std::optional<std::size_t> chunk_size{};
  /// At most this many items are submitted ahead of the reader. By default, `map` submits an input of known
  /// size whole.
  std::optional<std::size_t> buffer_size{};
  /// If false, results come in the order in which they finish.
  bool ordered = true;
  /// This callback gets the progress at most ten times per second, one call at a time, and once more at the
  /// end.
  std::function<void(const Progress&)> on_progress{};
};

/// These options apply to a `stream`.
struct StreamOptions {
  /// These options apply to the stream's task, which cannot have `retries`.
  TaskOptions task{};
  /// At most this many values may be unread before `emit` blocks. The default limits both values and bytes.
  std::optional<std::size_t> buffer_size{};
};

/// These options say what `shutdown` does with the work that is left.
struct ShutdownOptions {
  /// If true, `shutdown` returns only when the work is over and the workers have ended.
  bool wait = true;
  /// If true, every task that has not started is cancelled.
  bool cancel_futures = false;
  /// If true, the running tasks are stopped as by `kill()`. This implies `cancel_futures`.
  bool kill_running = false;
};

/// These are a pool's counts at one moment.
struct PoolStats {
  /// The pool has accepted this many tasks. It is the sum of the next five counts.
  std::uint64_t submitted = 0;
  /// These count the tasks that are waiting now, and those that are running now.
  std::uint64_t pending = 0;
  std::uint64_t running = 0;
  /// These count the tasks that are done, by outcome.
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  std::uint64_t cancelled = 0;
  /// A worker has died in a task this many times, whether or not the task was then retried.
  std::uint64_t crashes = 0;
  /// This many tasks have failed with TaskTimeout.
  std::uint64_t timeouts = 0;
  /// This many attempts were repeats after a worker's death.
  std::uint64_t retries = 0;
  /// The pool has started this many workers, including replacements.
  std::uint64_t workers_started = 0;

  friend bool operator==(const PoolStats&, const PoolStats&) = default;
};

}  // namespace isopool
