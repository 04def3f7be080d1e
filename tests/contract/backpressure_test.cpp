#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Backpressure, Executors);

TYPED_TEST(Backpressure, TrySubmitAlwaysSucceedsWithoutALimit) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  std::vector<Future<int>> futures;
  for (const int n : numbers(5'000)) futures.push_back(pool.try_submit(square, n).value_or(Future<int>()));
  busy.release();
  EXPECT_EQ(results_of(futures), squares(5'000));
}

TYPED_TEST(Backpressure, TrySubmitRefusesAtTheLimitAndLeavesItsArguments) {
  TypeParam pool(PoolOptions{.max_workers = 1, .max_pending = 2});
  const BusyWorkers busy(pool);
  EXPECT_TRUE(pool.try_submit(square, 1).has_value());
  EXPECT_TRUE(pool.try_submit(TaskOptions{.timeout = 1h}, square, 2).has_value());
  std::unique_ptr<int> boxed = box(3);
  EXPECT_FALSE(pool.try_submit(unbox, std::move(boxed)).has_value());
  EXPECT_TRUE(boxed != nullptr);  // NOLINT(bugprone-use-after-move): a refusal must not move
  EXPECT_EQ(pool.stats().pending, 2U);
}

TYPED_TEST(Backpressure, AMapCanReadAnotherMapOfTheSamePool) {
  TypeParam pool(PoolOptions{.max_workers = 2, .max_pending = 4});
  int count = 0;
  auto inner = pool.map(MapOptions{.buffer_size = 1}, square, numbers(40));
  for (const int value : pool.map(square, inner)) {
    EXPECT_EQ(value, square(square(count)));
    ++count;
  }
  EXPECT_EQ(count, 40);
}

TYPED_TEST(Backpressure, OnlyWaitingTasksCount) {
  TypeParam pool(PoolOptions{.max_workers = 2, .max_pending = 1});
  const BusyWorkers busy(pool);
  Future<int> waiting = pool.submit(square, 1);
  EXPECT_FALSE(pool.try_submit(square, 2).has_value());
  waiting.cancel();
  EXPECT_TRUE(pool.try_submit(square, 2).has_value());
}

TYPED_TEST(Backpressure, BlockedSubmitResumesWhenATaskStarts) {
  Promise<int> resumed;
  const auto gate = Gate::create();
  TypeParam pool(PoolOptions{.max_workers = 1, .max_pending = 1});
  const BusyWorkers busy(pool);
  pool.submit(hold, gate, 0);
  const std::jthread submitter([&] {
    pool.submit(square, 2);
    resumed.set_result(1);
  });
  EXPECT_THROW((void)resumed.future().result(30ms), TimeoutError);
  busy.release();
  EXPECT_NO_THROW((void)resumed.future().result(patience / 4));
  gate.open();
}

TYPED_TEST(Backpressure, ShutdownWakesABlockedSubmit) {
  TypeParam pool(PoolOptions{.max_workers = 1, .max_pending = 1});
  const BusyWorkers busy(pool);
  const Future<int> waiting = pool.submit(square, 1);
  const std::jthread submitter([&] { EXPECT_THROW(pool.submit(square, 2), ShutdownError); });
  EXPECT_THROW((void)waiting.result(20ms), TimeoutError);
  pool.shutdown({.wait = false});
}

TYPED_TEST(Backpressure, PoolsOwnCallbackIsNeverBlocked) {
  EventLog log;
  const auto first_gate = Gate::create();
  const auto later_gate = Gate::create();
  TypeParam pool(PoolOptions{.max_workers = 1, .max_pending = 1});
  const int beyond_room = pool.max_workers() + 3;
  pool.submit(hold, first_gate, 0).add_done_callback([&](const Future<int>&) {
    for (int i = 0; i < beyond_room; ++i) pool.submit(hold, later_gate, i);
    log.add(later_gate.arrivals());
  });
  first_gate.open();
  EXPECT_LT(log.wait_for(1).front(), beyond_room);
  later_gate.open();
}

TYPED_TEST(Backpressure, LimitCountsAMapsItems) {
  TypeParam pool(PoolOptions{.max_workers = 1, .max_pending = 4});
  const BusyWorkers busy(pool);
  MapResults<int> results = pool.map(MapOptions{.chunk_size = 4}, square, numbers(4));
  EXPECT_FALSE(pool.try_submit(square, 1).has_value());
  busy.release();
  EXPECT_EQ(read_all(std::move(results)), squares(4));
}

TYPED_TEST(Backpressure, MapLargerThanTheLimitCompletes) {
  TypeParam pool(PoolOptions{.max_workers = 2, .max_pending = 3});
  EXPECT_EQ(read_all(pool.map(square, numbers(500))), squares(500));
  EXPECT_EQ(read_all(pool.map(MapOptions{.chunk_size = 50}, square, numbers(500))), squares(500));
}

}  // namespace
}  // namespace isopool::test
