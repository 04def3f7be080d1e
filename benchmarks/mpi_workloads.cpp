// MpiPoolExecutor with one worker on each rank. rows/mpi.py launches it on two ranks of this host.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <isopool/mpi_pool_executor.hpp>
#include <ranges>
#include <set>
#include <thread>

#include "contenders.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

const pid_t rank_pid = ::getpid();

struct MpiPool : Isopool<isopool::MpiPoolExecutor> {
  static constexpr std::string_view name = "isopool-mpi";

  MpiPool() : Isopool(1) {
    check(max_workers() == worker_count, "there is a rank for each worker");
    while (std::ssize(ranks) < worker_count) {
      const auto [rank, worker] = submit([] { return std::pair(rank_pid, ::getpid()); }).result();
      ranks.insert(rank);
      other_processes.insert({rank, worker});
    }
    other_processes.erase(rank_pid);
  }
  std::vector<pid_t> worker_pids() const { return {other_processes.begin(), other_processes.end()}; }

  std::set<pid_t> ranks;
  std::set<pid_t> other_processes;
};

std::chrono::nanoseconds read_cpu_clock(pid_t process) {
  clockid_t clock{};
  timespec now{};
  check(clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &now) == 0,
        "a CPU clock can be read");
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

int use_10_ms_of_cpu(int number) {
  for (const auto end = read_cpu_clock(0) + 10ms; read_cpu_clock(0) < end;) {
  }
  return number;
}
ISOPOOL_TASK(use_10_ms_of_cpu);

void tiny_burst() {
  MpiPool pool;
  report_rate(pool, "mpi_burst", burst_size, [&] { burst(pool, burst_size); });
}

void tiny_map() {
  static constexpr std::int64_t count = 2'000'000;
  MpiPool pool;
  report_rate(pool, "mpi_map", count, [&] {
    const auto numbers = std::views::iota(std::int64_t{0}, count);
    std::int64_t expected = 0;
    for (const std::int64_t twice : pool.map(sum, numbers, numbers))
      check(twice == 2 * expected++, "each sum is right");
    check(expected == count, "every item has a result");
  });
}

template <class Pool>
void tasks_of_10_ms() {
  static constexpr int count = 200;
  Pool pool;
  const Timing timing = measure({}, [&] {
    std::vector<isopool::Future<int>> futures(count);
    for (int number = 0; auto& future : futures) future = pool.submit(use_10_ms_of_cpu, number++);
    for (int number = 0; const auto& future : futures)
      check(future.result() == number++, "each result is right");
  });
  report(Pool::name, "compute_10ms_per_s", count / timing.wall);
}

// The CPU time that the busier rank takes in a second, with a pool open and nothing to do.
void idle() {
  const MpiPool pool;
  std::this_thread::sleep_for(500ms);
  Seconds most{0};
  for (const pid_t rank : pool.ranks) {
    const auto before = read_cpu_clock(rank);
    std::this_thread::sleep_for(1s);
    most = std::max<Seconds>(most, read_cpu_clock(rank) - before);
  }
  report(MpiPool::name, "mpi_idle_second_ms", 1e3 * most.count());
}

// The other rank freezes as it starts a task, and is given up a `rank_timeout` later at most. This is how
// much longer the retry takes to start on rank 0, so it includes the time that noticing the silence takes.
void recovery() {
  using Clock = std::chrono::steady_clock;
  static constexpr auto rank_timeout = 400ms;
  isopool::MpiPoolExecutor pool({.max_workers = 1, .rank_timeout = rank_timeout});
  const auto freeze_or_tell_time = [](pid_t rank_0) {
    if (rank_pid != rank_0) ::kill(rank_pid, SIGSTOP);
    return Clock::now().time_since_epoch().count();
  };
  // Messages keep coming until the freeze, so the silence begins with it.
  while (pool.submit([] { return rank_pid; }).result() == rank_pid) {
  }
  Seconds delay{0};
  while (pool.stats().retries == 0) {
    const Clock::time_point submitted = Clock::now();
    const Clock::duration started(pool.submit({.retries = 1}, freeze_or_tell_time, rank_pid).result());
    delay = Clock::time_point(started) - submitted - rank_timeout;
  }
  report(MpiPool::name, "mpi_recovery_ms", 1e3 * delay.count());
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  return run(
      {{"burst", tiny_burst},
       {"map", tiny_map},
       {"round_trip", [] { report_round_trip<MpiPool>("mpi_round_trip", {.duration = Seconds(0.5)}); }},
       {"compute", tasks_of_10_ms<MpiPool>},
       {"local_compute", tasks_of_10_ms<ProcessPool>},
       {"idle", idle},
       {"recovery", recovery}},
      argc, argv);
}
