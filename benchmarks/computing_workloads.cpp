// How well the pool keeps its workers busy with real computing.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <random>
#include <string>
#include <thread>

#include "contenders.hpp"

namespace bench {
namespace {

using Numbers = std::vector<std::uint64_t>;

// A chain of dependent steps that no compiler can shorten. Out of line, so all callers run the same code.
[[gnu::noinline]] std::uint64_t compute(std::uint64_t steps) {
  std::uint64_t state = steps;
  for (std::uint64_t i = 0; i < steps; ++i) state = (state ^ (state >> 29U)) * 0xbf58476d1ce4e5b9U + i;
  return state;
}
ISOPOOL_TASK(compute);

double steps_per_microsecond() {
  std::uint64_t steps = 1'000'000;
  const Timing timing =
      measure({.samples = 9}, [&] { check(compute(++steps) != 0, "the chain is not stuck"); });
  return static_cast<double>(steps) / (1e6 * timing.wall);
}

// The answers, from plain threads that each take an equal run of the items.
Numbers compute_on_bare_threads(const Numbers& steps) {
  Numbers answers(steps.size());
  std::vector<std::thread> threads;
  threads.reserve(worker_count);
  for (std::size_t part = 0; part < worker_count; ++part) {
    threads.emplace_back([&, part] {
      const std::size_t end = steps.size() * (part + 1) / worker_count;
      for (std::size_t i = steps.size() * part / worker_count; i < end; ++i) answers[i] = compute(steps[i]);
    });
  }
  for (auto& thread : threads) thread.join();
  return answers;
}

void tasks_of_100_microseconds() {
  const Numbers steps(4000, static_cast<std::uint64_t>(100 * steps_per_microsecond()));
  const auto count = static_cast<double>(steps.size());
  Numbers answers;
  const Timing bare = measure({}, [&] { answers = compute_on_bare_threads(steps); });
  report("bare-threads", "compute_100us_per_s", count / bare.wall);

  ProcessPool pool;
  const Timing pooled = measure({}, [&] {
    std::vector<isopool::Future<std::uint64_t>> futures;
    futures.reserve(steps.size());
    for (const std::uint64_t item : steps) futures.push_back(pool.submit(compute, item));
    check(std::ranges::equal(futures, answers, {}, [](const auto& future) { return future.result(); }),
          "the pool agrees with the bare threads");
  });
  report(ProcessPool::name, "compute_100us_per_s", count / pooled.wall);
}

// Maps items whose cost in microseconds is `cost(position in [0, 1))`, by default and in fixed chunks.
void compare_chunk_sizes(const std::string& shape, const std::function<double(double)>& cost) {
  const double speed = steps_per_microsecond();
  Numbers steps(20'000);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    steps[i] =
        static_cast<std::uint64_t>(speed * cost(static_cast<double>(i) / static_cast<double>(steps.size())));
  }
  const Numbers answers = compute_on_bare_threads(steps);

  ProcessPool pool;
  const auto report_map = [&](std::string_view who, std::optional<std::size_t> chunk_size) {
    const Timing timing = measure({}, [&] {
      std::size_t index = 0;
      for (const std::uint64_t answer :
           pool.map(isopool::MapOptions{.chunk_size = chunk_size}, compute, steps)) {
        check(answer == answers.at(index++), "each item is right");
      }
      check(index == answers.size(), "no item is missing");
    });
    report(who, "map_" + shape + "_ms", 1e3 * timing.wall);
  };
  burst(pool, burst_size / 10);
  report_map(ProcessPool::name, std::nullopt);
  for (std::size_t size = 1; size <= 4096; size *= 4) report_map("chunk_size=" + std::to_string(size), size);
}

void map_of_heavy_tailed_costs() {
  std::mt19937_64 random(1);  // every run maps the same items
  std::uniform_real_distribution<double> uniform(1e-9, 1);
  // Pareto with shape 1.2, from 1 us, cut off at 5 ms.
  compare_chunk_sizes("heavy_tailed",
                      [&](double) { return std::min(5000.0, std::pow(uniform(random), -1 / 1.2)); });
}

}  // namespace

Workloads computing_workloads() {
  return {
      {"compute", tasks_of_100_microseconds},
      {"map_even", [] { compare_chunk_sizes("even", [](double) { return 4.0; }); }},
      {"map_rising", [] { compare_chunk_sizes("rising", [](double position) { return 8 * position; }); }},
      {"map_heavy_tailed", map_of_heavy_tailed_costs},
  };
}

}  // namespace bench
