// What a task itself costs: tasks that do next to nothing, submitted and collected in different ways.
#include <atomic>
#include <boost/serialization/string.hpp>
#include <future>
#include <memory>
#include <ranges>
#include <string>
#include <thread>

#include "contenders.hpp"
#include "sweeps.hpp"

namespace bench {
namespace {

struct Record {
  std::int64_t id = 0;
  double weight = 0;
  std::string label;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & id & weight & label;
  }
};

struct Aggregate {
  std::int64_t id = 0;
  double weight = 0;
  std::string label;
};

void burst_from_four_threads() {
  static constexpr int submitters = 4;
  ProcessPool pool;
  report_rate(pool, "burst_4_submitters", burst_size, [&] {
    std::vector<std::future<void>> threads;
    threads.reserve(submitters);
    for (int i = 0; i < submitters; ++i) {
      threads.push_back(std::async(std::launch::async, [&] { burst(pool, burst_size / submitters); }));
    }
    for (auto& thread : threads) thread.get();
  });
}

void burst_on_sixteen_workers() {
  ProcessPool pool(16);
  report_rate(pool, "burst_16_workers", burst_size, [&] { burst(pool, burst_size); });
}

struct WideProcessPool : ProcessPool {
  WideProcessPool() : ProcessPool(256) { std::this_thread::sleep_for(idle_pause); }
};

void burst_with_callbacks() {
  std::atomic<std::int64_t> total;
  std::atomic<std::int64_t> remaining;
  ProcessPool pool;  // declared last: its callbacks end before the counters do
  report_rate(pool, "burst_callbacks", burst_size, [&] {
    total = 0;
    remaining = burst_size;
    for (std::int64_t i = 0; i < burst_size; ++i) {
      pool.add(i, 1).add_done_callback([&](const isopool::Future<std::int64_t>& future) {
        if (!future.exception()) total += future.result();
        if (--remaining == 0) remaining.notify_one();
      });
    }
    for (std::int64_t seen = remaining; seen != 0; seen = remaining) remaining.wait(seen);
    check(total == sum_up_to(burst_size), "the callbacks saw every sum");
  });
}

template <class Struct>
void burst_of(const std::string& figure) {
  ProcessPool pool;
  const auto next = [](Struct record) {
    ++record.id;
    return record;
  };
  const Timing timing = measure({.samples = 5}, [&] {
    std::vector<isopool::Future<Struct>> futures;
    futures.reserve(burst_size);
    for (std::int64_t i = 0; i < burst_size; ++i) {
      futures.push_back(pool.submit(next, Struct{.id = i, .weight = 0.5, .label = "a record"}));
    }
    std::int64_t expected = 0;
    for (const auto& future : futures) {
      const Struct& record = future.result();
      check(record.id == ++expected && record.label == "a record", "each record is intact");
    }
  });
  report(ProcessPool::name, figure, 1e6 * timing.wall);
}

template <int Rounds>
Word sum_of_map(auto& pool, Word count, const isopool::MapOptions& options = {}) {
  const auto item = [](Word seed) { return churn(seed, Rounds); };
  Word total = 0;
  for (const Word value : pool.map(options, item, std::views::iota(Word{0}, count))) total += value;
  return total;
}

template <int Rounds>
Word sum_of_tasks(auto& pool, Word count) {
  const auto item = [](Word seed) { return churn(seed, Rounds); };
  std::vector<isopool::Future<Word>> futures;
  futures.reserve(count);
  for (Word i = 0; i != count; ++i) futures.push_back(pool.submit(item, i));
  Word total = 0;
  for (const auto& future : futures) total += future.result();
  return total;
}

template <class Pool>
void loops() {
  Pool pool;
  report_loops(Pool::name, [&]<int Rounds>(Word count) { return sum_of_map<Rounds>(pool, count); });
  report_sweep_point<50>(Pool::name, "timed_loop_100ns", 500'000, 5, [&]<int Rounds>(Word count) {
    return sum_of_map<Rounds>(pool, count, {.task = {.timeout = std::chrono::seconds(10)}});
  });
}

void sums() {
  isopool::ProcessPoolExecutor pool(worker_count);
  report_sums("isopool", [&]<int Rounds>(Word count) {
    return pool.reduce(
        std::plus(), Word{0}, [](Word i) { return churn(i, Rounds); }, std::views::iota(Word{0}, count));
  });
  report_in_place<isopool::SharedArray<Word>>("isopool", [&](const isopool::SharedArray<Word>& values) {
    pool.for_each([](Word& value) { value = churn(value, 5); }, values);
  });
}

template <class Pool>
void tasks() {
  Pool pool;
  report_tasks(Pool::name, [&]<int Rounds>(Word count) { return sum_of_tasks<Rounds>(pool, count); });
}

// For instructions.py. Under callgrind a chunk would shrink to fit its time, so it gets the size of a real
// run's.
void run_empty_calls(Word count, bool are_items) {
  ProcessPool pool;
  const Word total =
      are_items ? sum_of_map<0>(pool, count, {.chunk_size = 8192}) : sum_of_tasks<0>(pool, count);
  check(total == count * (count - 1) / 2, "the sum is right");
  report(ProcessPool::name, "calls", static_cast<double>(count));
}

void start_and_stop() {
  const Timing timing =
      measure({.samples = 51}, [] { check(ProcessPool().add(1, 2).result() == 3, "it answers"); });
  report(ProcessPool::name, "start_and_stop_us", 1e6 * timing.wall);
}

}  // namespace

Workloads task_workloads() {
  Workloads workloads{
      {"submitters", burst_from_four_threads},
      {"many_workers", burst_on_sixteen_workers},
      {"idle_workers",
       [] { report_round_trip<WideProcessPool>("round_trip_256_workers", {.duration = Seconds(0.1)}); }},
      {"callbacks", burst_with_callbacks},
      {"records", [] { burst_of<Record>("records_us"); }},
      {"aggregates", [] { burst_of<Aggregate>("aggregates_us"); }},
      {"sums", sums},
      {"loops", loops<ProcessPool>},
      {"tasks", tasks<ProcessPool>},
      {"thread_loops", loops<ThreadPool>},
      {"thread_tasks", tasks<ThreadPool>},
      {"few_tasks", [] { run_empty_calls(10'000, false); }},
      {"many_tasks", [] { run_empty_calls(110'000, false); }},
      {"few_items", [] { run_empty_calls(100'000, true); }},
      {"many_items", [] { run_empty_calls(900'000, true); }},
      {"start", start_and_stop},
  };
  workloads.merge(tiny_task_workloads<ProcessPool>());
  workloads.merge(tiny_task_workloads<SpawnPool>("spawn_"));
  workloads.merge(tiny_task_workloads<ThreadPool>("thread_"));
  return workloads;
}

}  // namespace bench
