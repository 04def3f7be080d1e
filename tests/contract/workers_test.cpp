#include <algorithm>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

// Both kinds of worker run their initializer and their tasks on one thread.
thread_local int initializer_runs = 0;
thread_local int index_in_initializer = -1;
thread_local std::uint64_t serial_in_initializer = 0;

struct Initialize {
  Counter runs{};
  int failures = 0;  // how many of the first runs throw

  void operator()() const {
    if (runs.increment() <= failures) throw std::runtime_error("no database");
    ++initializer_runs;
    index_in_initializer = this_task::worker_index();
    serial_in_initializer = this_task::worker_serial();
  }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & runs & failures;
  }
};

// The worker's index, or -1 unless the initializer ran once and saw the same worker.
int initialized_index(const Gate& gate) {
  gate.pass();
  const bool initialized = initializer_runs == 1 && index_in_initializer == this_task::worker_index() &&
                           serial_in_initializer == this_task::worker_serial();
  return initialized ? this_task::worker_index() : -1;
}
ISOPOOL_TASK(initialized_index);

int serial_of_worker(int /*item*/) { return static_cast<int>(this_task::worker_serial()); }
ISOPOOL_TASK(serial_of_worker);

int most_repeats(const std::vector<int>& values) {
  std::map<int, int> repeats;
  int most = 0;
  for (const int value : values) most = std::max(most, ++repeats[value]);
  return most;
}

// Has every worker run one task at the same time.
template <class Pool>
std::vector<int> sorted_initialized_indexes(Pool& pool) {
  const auto gate = Gate::create();
  std::vector<Future<int>> futures(static_cast<std::size_t>(pool.max_workers()));
  for (Future<int>& future : futures) future = pool.submit(initialized_index, gate);
  gate.wait_for_arrivals(pool.max_workers());
  gate.open();
  std::vector<int> indexes = results_of(futures);
  std::sort(indexes.begin(), indexes.end());
  return indexes;
}

CONTRACT_SUITE(Workers, Executors);

TYPED_TEST(Workers, EachHasItsOwnIndexAndRunsTheInitializerOnce) {
  const Initialize initialize{.runs = Counter::create()};
  TypeParam pool(PoolOptions{.max_workers = 3, .initializer = initialize});
  EXPECT_EQ(sorted_initialized_indexes(pool), numbers(pool.max_workers()));
  EXPECT_EQ(sorted_initialized_indexes(pool), numbers(pool.max_workers()));
  EXPECT_EQ(initialize.runs.value(), pool.max_workers());
}

TYPED_TEST(Workers, ReplacementsAreInitializedAndReuseTheIndexes) {
  TypeParam pool(PoolOptions{
      .max_workers = 2, .initializer = Initialize{.runs = Counter::create()}, .max_tasks_per_worker = 1});
  for (int round = 0; round < 3; ++round)
    EXPECT_EQ(sorted_initialized_indexes(pool), numbers(pool.max_workers()));
  EXPECT_GE(pool.stats().workers_started, 3U * static_cast<unsigned>(pool.max_workers()));
}

TYPED_TEST(Workers, SerialNeverRepeatsAcrossReplacements) {
  TypeParam pool(PoolOptions{.max_workers = 2, .max_tasks_per_worker = 1});
  std::vector<Future<int>> futures(20);
  for (Future<int>& future : futures) future = pool.submit(serial_of_worker, 0);
  pool.shutdown();
  EXPECT_EQ(most_repeats(results_of(futures)), 1);
}

TYPED_TEST(Workers, TaskLimitCountsAMapsItems) {
  TypeParam pool(PoolOptions{.max_workers = 1, .max_tasks_per_worker = 3});
  const std::vector<int> serials =
      read_all(pool.map(MapOptions{.chunk_size = 10}, serial_of_worker, numbers(30)));
  EXPECT_EQ(serials.size(), 30U);
  EXPECT_EQ(most_repeats(serials), 3);
}

TYPED_TEST(Workers, AreKeptWithoutALimitEvenAfterAnException) {
  TypeParam pool(1);
  const BusyWorkers others(pool, 1);
  const int serial = pool.submit(serial_of_worker, 0).result();
  (void)pool.submit(fail, "no luck").exception();
  EXPECT_EQ(pool.submit(serial_of_worker, 0).result(), serial);
}

TYPED_TEST(Workers, InitializerThatFailsTwiceIsTriedAgain) {
  TypeParam pool(
      PoolOptions{.max_workers = 1, .initializer = Initialize{.runs = Counter::create(), .failures = 2}});
  EXPECT_EQ(sorted_initialized_indexes(pool), numbers(pool.max_workers()));
}

TYPED_TEST(Workers, InitializerThatAlwaysFailsBreaksThePoolWithItsCause) {
  const Initialize initialize{.runs = Counter::create(), .failures = 1'000};
  TypeParam pool(PoolOptions{.max_workers = 1, .initializer = initialize});
  // The pool may break before the submit or after it.
  EXPECT_TRUE(
      holds<BrokenExecutor>(thrown_by([&] { (void)pool.submit(square, 1).result(); }), "no database"));
  EXPECT_TRUE(holds<BrokenExecutor>(thrown_by([&] { pool.submit(square, 1); }), "no database"));
  pool.shutdown();
  EXPECT_GE(initialize.runs.value(), 3);
  EXPECT_LE(initialize.runs.value(), 3 * pool.max_workers());
}

}  // namespace
}  // namespace isopool::test
