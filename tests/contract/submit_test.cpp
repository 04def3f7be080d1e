#include <cstdint>
#include <stdexcept>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

std::string echo_text(std::string text) { return text; }
ISOPOOL_TASK(echo_text);

template <std::size_t Alignment>
struct alignas(Alignment) Aligned {
  int number = 0;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & number;
  }
};

template <std::size_t Alignment, class Pool>
void expect_aligned_results(Pool& pool) {
  std::vector<Future<Aligned<Alignment>>> futures;
  futures.reserve(8);
  for (int i = 0; i != 8; ++i) futures.push_back(pool.submit([](int n) { return Aligned<Alignment>{n}; }, i));
  int expected = 0;
  for (const auto& future : futures) {
    EXPECT_EQ(future.result().number, expected++);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&future.result()) % Alignment, 0U);
  }
}

CONTRACT_SUITE(Submitting, Executors);

TYPED_TEST(Submitting, GivesAFutureOfTheTasksValue) {
  static_assert(Executor<TypeParam>);
  static_assert(!std::is_copy_constructible_v<TypeParam> && !std::is_move_constructible_v<TypeParam>);
  TypeParam pool;
  static_assert(std::is_same_v<decltype(pool.submit(add, 2, 3)), Future<int>>);
  EXPECT_EQ(pool.submit(add, 2, 3).result(), 5);
  EXPECT_EQ(pool.submit(TaskOptions{}, add, 4, 5).result(), 9);
}

TYPED_TEST(Submitting, AResultHasItsTypesAlignment) {
  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  TypeParam pool(2);
  expect_aligned_results<16>(pool);
  expect_aligned_results<64>(pool);
  expect_aligned_results<4096>(pool);
}

TYPED_TEST(Submitting, WorkerCountOutOfRangeIsRefusedByValue) {
  for (const int count : {-1, 0, 4097}) {
    EXPECT_TRUE(
        holds<std::invalid_argument>(thrown_by([&] { const TypeParam pool(count); }), std::to_string(count)));
  }
}

TYPED_TEST(Submitting, LimitOfZeroIsRefusedByName) {
  const auto error_for = [](const PoolOptions& options) {
    return thrown_by([&] { const TypeParam pool(options); });
  };
  EXPECT_TRUE(holds<std::invalid_argument>(error_for({.max_workers = 0}), "max_workers"));
  EXPECT_TRUE(holds<std::invalid_argument>(error_for({.max_pending = 0}), "max_pending"));
  EXPECT_TRUE(holds<std::invalid_argument>(error_for({.max_tasks_per_worker = 0}), "max_tasks_per_worker"));
  EXPECT_TRUE(holds<std::invalid_argument>(error_for({.memory_limit = 0}), "memory_limit"));
}

TYPED_TEST(Submitting, RunsMaxWorkersTasksAtOnceAndNoMore) {
  TypeParam pool(3);
  const BusyWorkers busy(pool);
  const Future<int> extra = pool.submit(square, 4);
  EXPECT_THROW((void)extra.result(30ms), TimeoutError);
  busy.release();
  EXPECT_EQ(extra.result(), 16);
}

TYPED_TEST(Submitting, TasksStartInOrder) {
  const auto runs = Counter::create();
  TypeParam pool(2);
  const BusyWorkers all_but_one(pool, 1);
  std::vector<Future<int>> turns(200);
  const BusyWorkers last(pool, pool.max_workers() - 1);
  for (Future<int>& turn : turns) turn = pool.submit(count_run, runs);
  last.release();
  std::vector<int> expected = numbers(201);
  expected.erase(expected.begin());
  EXPECT_EQ(results_of(turns), expected);
}

TYPED_TEST(Submitting, NoTaskWaitsBehindASlowOneWhileAWorkerIsIdle) {
  TypeParam pool(3);
  const BusyWorkers slow(pool, 1);
  std::vector<Future<int>> futures;
  // More than a process pool's call queue holds, so the slow tasks' slots come round again.
  for (const int n : numbers(10'000)) futures.push_back(pool.submit(square, n));
  EXPECT_EQ(results_of(futures), squares(10'000));
}

TYPED_TEST(Submitting, AnyNumberOfTasksMayBePending) {
  TypeParam pool(2);
  const BusyWorkers busy(pool);
  std::vector<Future<int>> futures;
  for (const int n : numbers(20'000)) futures.push_back(pool.submit(square, n));
  busy.release();
  EXPECT_EQ(results_of(futures), squares(20'000));
}

TYPED_TEST(Submitting, AnyThreadMaySubmit) {
  TypeParam pool(2);
  std::vector<std::vector<int>> results(4);
  std::vector<std::thread> submitters;
  submitters.reserve(results.size());
  for (std::vector<int>& result : results) {
    submitters.emplace_back([&] {
      std::vector<Future<int>> futures;
      for (const int n : numbers(2'000)) futures.push_back(pool.submit(square, n));
      result = results_of(futures);
    });
  }
  for (std::thread& submitter : submitters) submitter.join();
  for (const std::vector<int>& result : results) EXPECT_EQ(result, squares(2'000));
}

TYPED_TEST(Submitting, ArgumentIsCopiedBeforeSubmitReturns) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  std::string text = "as it was at submit";
  const Future<std::string> future = pool.submit(echo_text, text);
  EXPECT_EQ(text, "as it was at submit");
  text = "changed";
  busy.release();
  EXPECT_EQ(future.result(), "as it was at submit");
}

TYPED_TEST(Submitting, MoveOnlyArgumentIsMoved) {
  TypeParam pool(1);
  EXPECT_EQ(pool.submit(unbox, box(7)).result(), 7);
}

TYPED_TEST(Submitting, TaskRunsThoughItsFutureIsDropped) {
  const auto runs = Counter::create();
  TypeParam pool(1);
  pool.submit(count_run, runs);
  EXPECT_NO_THROW(runs.wait_for(1));
}

}  // namespace
}  // namespace isopool::test
