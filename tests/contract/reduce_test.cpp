#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

using Histogram = std::vector<int>;

void count_in(Histogram& bins, int number) { ++bins.at(static_cast<std::size_t>(number) % bins.size()); }
ISOPOOL_TASK(count_in);

Histogram merge_bins(Histogram sum, const Histogram& more) {
  std::ranges::transform(sum, more, sum.begin(), std::plus());
  return sum;
}
ISOPOOL_TASK(merge_bins);

int add_or_abort(int a, int b) { return b < 0 ? std::abort(), 0 : a + b; }
ISOPOOL_TASK(add_or_abort);

constexpr auto inverse = [](int n) { return 1.0 / (n + 1); };
constexpr auto any_number = [](int /*n*/) { return true; };

double sum_in_groups(int count, int group) {
  double total = 0.5;
  for (int first = 0; first < count; first += group) {
    double sum = 0;
    for (int n = first; n != std::min(first + group, count); ++n) sum += inverse(n);
    total += sum;
  }
  return total;
}

CONTRACT_SUITE(Reduce, Executors);

TYPED_TEST(Reduce, CombinesInInputOrder) {
  TypeParam pool(2);
  const auto spell = [](int n) { return std::to_string(n); };
  std::string expected = "from ";
  for (const int n : numbers(3000)) expected += spell(n);
  EXPECT_EQ(pool.reduce(std::plus(), std::string("from "), spell, numbers(3000)), expected);
  EXPECT_EQ(pool.reduce(std::plus(), std::string("none"), spell, numbers(0)), "none");
  EXPECT_EQ(
      pool.stats(),
      (PoolStats{.submitted = 3000, .succeeded = 3000, .workers_started = pool.stats().workers_started}));
}

TYPED_TEST(Reduce, AFloatingPointSumDependsOnlyOnTheLengthAndTheChunkSize) {
  constexpr int count = 100'000;
  const auto all = std::views::iota(0, count);
  for (const PoolOptions& options :
       {PoolOptions{.max_workers = 1, .max_tasks_per_worker = 200}, PoolOptions{.max_workers = 3}}) {
    TypeParam pool(options);
    EXPECT_EQ(pool.reduce(std::plus(), 0.5, inverse, all), sum_in_groups(count, 196));
    EXPECT_EQ(pool.reduce(std::plus(), 0.5, inverse, numbers(count)), sum_in_groups(count, 196));
    EXPECT_EQ(pool.reduce({.chunk_size = 30'000}, std::plus(), 0.5, inverse, all),
              sum_in_groups(count, 30'000));
    EXPECT_EQ(pool.reduce({.chunk_size = 7}, std::plus(), 0.5, inverse,
                          numbers(999) | std::views::filter(any_number)),
              sum_in_groups(999, 7));
  }
}

TYPED_TEST(Reduce, FoldAddsToACopyOfTheIdentity) {
  TypeParam pool(2);
  EXPECT_EQ(pool.fold(merge_bins, Histogram(100), count_in, numbers(20'000) | std::views::filter(any_number)),
            Histogram(100, 200));
  EXPECT_EQ(pool.fold(merge_bins, Histogram(3), count_in, numbers(0) | std::views::filter(any_number)),
            Histogram(3));
  const auto add_product = [](auto& sum, const auto& a, auto b) { sum += a * b; };
  const SharedArray<int> ones(5000);
  std::ranges::fill(ones, 1);
  EXPECT_EQ(pool.fold(std::plus(), 0L, add_product, ones, broadcast(3)), 15'000);
}

TYPED_TEST(Reduce, ProgressReportsAndTimeoutsAreThoseOfItems) {
  std::size_t reports = 0;
  TypeParam pool({.max_workers = 2, .max_pending = 2, .on_task_done = [&](const TaskReport& report) {
                    reports += report.attempts == 1 ? 1U : 100U;
                  }});
  Progress last;
  const MapOptions options{
      .task = {.timeout = 1s}, .chunk_size = 25, .on_progress = [&](const Progress& now) { last = now; }};
  const auto slow_one = [](int /*n*/) { return std::this_thread::sleep_for(50ms), 1; };
  EXPECT_EQ(pool.reduce(options, add, 0, slow_one, std::views::iota(0, 30)), 30);
  EXPECT_EQ(last, (Progress{30, 0, 30}));
  pool.shutdown();
  EXPECT_EQ(reports, 30U);
}

TYPED_TEST(Reduce, AFailureStopsTheRestAndIsThrownOnceNoneRuns) {
  TypeParam pool(2);
  auto task = ScriptedSquare::create();
  task.runs_until_stopped = 1;
  task.throws = 12;
  const auto sum = [&](const MapOptions& options) {
    return thrown_by([&] { return pool.reduce(options, add, 0, task, numbers(10'000)); });
  };
  EXPECT_TRUE(holds<std::runtime_error>(sum({.chunk_size = 10}), "item 12"));
  EXPECT_LT(task.runs.value(), 1000);
  EXPECT_EQ(pool.stats().running + pool.stats().pending, 0U);
  EXPECT_EQ(pool.stats().failed, 1U);

  task.throws = ScriptedSquare::none;
  EXPECT_TRUE(holds<TaskTimeout>(sum({.task = {.timeout = 500ms}, .chunk_size = 10}), "(item 1)"));
  EXPECT_TRUE(holds<TimeoutError>(sum({.timeout = 100ms, .chunk_size = 10}), "the loop was not finished"));
  EXPECT_EQ(pool.stats().running + pool.stats().pending, 0U);
}

CONTRACT_SUITE(IsolatedReduce, IsolatingExecutors);

TYPED_TEST(IsolatedReduce, ARetryRunsTheWholeGroupAgain) {
  TypeParam pool(2);
  auto task = ScriptedSquare::create();
  task.aborts_once = 26;
  EXPECT_EQ(pool.reduce({.task = {.retries = 1}, .chunk_size = 10}, add, 0, task, numbers(40)), 20'540);
  EXPECT_EQ(task.runs.value(), 40 + 7);
  EXPECT_EQ(pool.stats().succeeded, 40U);

  task.aborts = 26;
  const auto crash = [&] {
    return pool.reduce({.task = {.retries = 2}, .chunk_size = 10}, add, 0, task, numbers(40));
  };
  EXPECT_TRUE(holds<WorkerCrashed>(thrown_by(crash), "(item 26)"));
  EXPECT_EQ(pool.stats().crashes, 1U + 3U);
}

TYPED_TEST(IsolatedReduce, ACrashInCombineIsIsolatedToo) {
  TypeParam pool(2);
  const auto error =
      thrown_by([&] { return pool.reduce(add_or_abort, 0, add, std::vector{1, -5}, broadcast(0)); });
  EXPECT_EQ(caught_as<WorkerCrashed>(error).task_name(), "add_or_abort");
}

}  // namespace
}  // namespace isopool::test
