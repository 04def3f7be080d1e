// Large arguments, and the memory that a pool holds.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <numeric>
#include <ranges>
#include <string>
#include <thread>

#include "contenders.hpp"
#include "echo_seconds.hpp"
#include "echoes.hpp"

namespace bench {
namespace {

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = 1024 * kib;

void echoes() {
  ProcessPool pool;
  for (const EchoSize& size : echo_sizes)
    report(ProcessPool::name, size.figure, 1e6 * echo_seconds(pool, size.bytes, size.samples));
}

void echo_of_640_mebibytes() {
  ProcessPool pool;
  report(ProcessPool::name, "echo_640mib_us", 1e6 * echo_seconds(pool, 640 * mib, 5));
}

// A round trip costs ten times more while the scheduler keeps the waiter and the worker on one CPU. So that
// such a spell cannot fall on one size alone, the sizes are timed in pairs, and the median pair is reported.
void shared_array_seen_before() {
  using Array = isopool::SharedArray<std::uint64_t>;
  const auto counting = [](std::size_t bytes) {
    Array array(bytes / sizeof(std::uint64_t));
    std::iota(array.begin(), array.end(), 1);
    return array;
  };
  ProcessPool pool;
  const Array small = counting(4 * kib);
  const Array large = counting(1024 * mib);
  const auto round_trip_time = [&](const Array& array) {
    const auto last = [](const Array& given) { return given[given.size() - 1]; };
    const Action round_trip = [&] {
      check(pool.submit(last, array).result() == array.size(), "the worker sees the array");
    };
    return measure({.duration = Seconds(0.003)}, round_trip).wall;
  };

  struct Times {
    double small;
    double large;
  };
  std::array<Times, 41> pairs{};
  for (Times& pair : pairs) pair = {round_trip_time(small), round_trip_time(large)};
  std::ranges::sort(pairs, {}, [](const Times& pair) { return pair.large / pair.small; });
  const Times& median = pairs[pairs.size() / 2];
  report(ProcessPool::name, "shared_array_4kib_us", 1e6 * median.small);
  report(ProcessPool::name, "shared_array_1gib_us", 1e6 * median.large);
}

// Counts shared memory for the whole machine, since a memfd's pages may be mapped by nobody.
double bytes_in_use(const std::vector<pid_t>& workers) {
  double total = bytes_in("/proc/meminfo", "Shmem:") + bytes_in("/proc/self/status", "RssAnon:");
  for (const pid_t pid : workers) total += bytes_in("/proc/" + std::to_string(pid) + "/status", "RssAnon:");
  return total;
}

void memory_of_pending_tasks() {
  constexpr std::int64_t count = 1'000'000;
  ProcessPool pool;
  isopool::SharedArray<int> gate(1);
  const auto hold_worker = [](isopool::SharedArray<int> open) {
    while (std::atomic_ref(open[0]).load() == 0) std::this_thread::sleep_for(idle_pause);
  };
  for (int i = 0; i < worker_count; ++i) pool.submit(hold_worker, gate);

  const double before = bytes_in_use(pool.worker_pids());
  std::vector<isopool::Future<std::int64_t>> futures;
  futures.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) futures.push_back(pool.add(i, 1));
  const double after = bytes_in_use(pool.worker_pids());
  const bool held = !futures.front().done();

  std::atomic_ref(gate[0]).store(1);
  check(held, "the tasks were still pending");
  std::int64_t expected = 0;
  for (const auto& future : futures) check(future.result() == ++expected, "each sum is right");
  report(ProcessPool::name, "pending_task_bytes", (after - before) / count);
}

void memory_of_a_windowed_map() {
  constexpr std::int64_t count = 100'000'000;
  const double without_pool = bytes_in_use({});
  ProcessPool pool;
  std::int64_t expected = 0;
  double early = 0;
  for (const std::int64_t value :
       pool.map([](std::int64_t n) { return n + 1; }, std::views::iota(std::int64_t{0}))) {
    check(value == ++expected, "each item is right");
    if (value == count / 10) early = bytes_in_use(pool.worker_pids());
    if (value == count) {
      report(ProcessPool::name, "window_at_10m_mib", (early - without_pool) / mib);
      report(ProcessPool::name, "window_at_100m_mib",
             (bytes_in_use(pool.worker_pids()) - without_pool) / mib);
      break;
    }
  }
}

void memory_after_a_large_payload() {
  const double without_pool = bytes_in_use({});
  ProcessPool pool;
  echo_seconds(pool, 1024 * mib, 1);
  std::this_thread::sleep_for(Seconds(2));
  report(ProcessPool::name, "idle_after_1gib_mib", (bytes_in_use(pool.worker_pids()) - without_pool) / mib);
}

}  // namespace

Workloads data_workloads() {
  return {
      {"echo", echoes},
      {"scale_payload", echo_of_640_mebibytes},
      {"shared_array", shared_array_seen_before},
      {"pending_memory", memory_of_pending_tasks},
      {"window_memory", memory_of_a_windowed_map},
      {"idle_memory", memory_after_a_large_payload},
  };
}

}  // namespace bench
