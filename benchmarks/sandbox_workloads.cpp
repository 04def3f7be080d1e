// What a sandbox costs. It implies `spawn`, so the unconfined pool of each comparison is a spawned one.
#include <unistd.h>

#include "contenders.hpp"
#include "echo_seconds.hpp"

namespace bench {
namespace {

struct SandboxPool : ProcessPool {
  SandboxPool() : ProcessPool({.max_workers = worker_count, .sandbox = isopool::Sandbox{}}) {}
  static constexpr std::string_view name = "isopool-sandbox";
};

// A sample is many tasks, since a worker may have been started while the task before its own was running.
void fresh_workers(std::string_view name, const std::optional<isopool::Sandbox>& sandbox) {
  constexpr int tasks = 50;
  isopool::ProcessPoolExecutor pool({.max_workers = worker_count,
                                     .max_tasks_per_worker = 1,
                                     .start_method = isopool::StartMethod::spawn,
                                     .sandbox = sandbox});
  pid_t previous = 0;
  const Timing timing = measure({.samples = 9}, [&] {
    for (int task = 0; task != tasks; ++task) {
      const pid_t pid = pool.submit([] { return ::getpid(); }).result();
      check(std::exchange(previous, pid) != pid, "each task has a new worker");
    }
  });
  report(name, "fresh_worker_ms", 1e3 * timing.wall / tasks);
}

template <class Pool>
void echo_of_4_mebibytes() {
  Pool pool;
  report(Pool::name, "echo_4mib_us", 1e6 * echo_seconds(pool, std::size_t{4} << 20, 201));
}

}  // namespace

Workloads sandbox_workloads() {
  Workloads workloads{
      {"spawn_fresh_workers", [] { fresh_workers(SpawnPool::name, std::nullopt); }},
      {"sandbox_fresh_workers", [] { fresh_workers(SandboxPool::name, isopool::Sandbox{}); }},
      {"spawn_echo", echo_of_4_mebibytes<SpawnPool>},
      {"sandbox_echo", echo_of_4_mebibytes<SandboxPool>},
  };
  workloads.merge(tiny_task_workloads<SandboxPool>("sandbox_"));
  return workloads;
}

}  // namespace bench
