// `run`, and calls from a task to the program.
#include "contenders.hpp"

namespace bench {
namespace {

void run_with_a_reference() {
  ProcessPool pool;
  int turn = 0;
  const Action run = [&] {
    const int before = turn;
    pool.run([](int& value) { ++value; }, turn);
    check(turn == before + 1, "each change comes back");
  };
  measure({.duration = Seconds(0.02)}, run);
  report(ProcessPool::name, "run_us", 1e6 * measure({.duration = Seconds(0.1)}, run).wall);
}

void host_calls() {
  using Sum = isopool::HostFunction<std::int64_t(std::int64_t, std::int64_t)>;
  static constexpr std::int64_t count = 20'000;
  const auto call_back_to_back = [](const Sum& host) {
    std::int64_t total = 0;
    for (std::int64_t n = 1; n <= count; ++n) total = host(total, n);
    return total;
  };
  ProcessPool pool;
  const Sum host(sum);
  const Timing timing = measure({.samples = 7}, [&] {
    check(pool.submit(call_back_to_back, host).result() == sum_up_to(count), "each sum is right");
  });
  report(ProcessPool::name, "host_call_us", 1e6 * timing.wall / count);
}

void host_posts() {
  using Note = isopool::HostFunction<void(std::int64_t)>;
  static constexpr std::int64_t count = 10 * burst_size;
  const auto post_all = [](const Note& host) {
    for (std::int64_t n = 1; n <= count; ++n) host.post(n);
  };
  ProcessPool pool;
  report_rate(pool, "host_posts", count, [&] {
    std::int64_t expected = 0;
    pool.submit(post_all,
                Note([&](std::int64_t value) { check(value == ++expected, "each value is right"); }))
        .result();
    check(expected == count, "no value is missing");
  });
}

}  // namespace

Workloads host_workloads() {
  return {{"run", run_with_a_reference}, {"host_calls", host_calls}, {"host_posts", host_posts}};
}

}  // namespace bench
