#include <memory>
#include <stdexcept>
#include <thread>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Futures, Executors);

TYPED_TEST(Futures, GoFromPendingThroughRunningToDone) {
  const auto gate = Gate::create();
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const Future<int> future = pool.submit(hold, gate, 5);
  EXPECT_TRUE(future.valid());
  EXPECT_FALSE(future.running() || future.done());

  busy.release();
  gate.wait_for_arrivals(1);
  EXPECT_TRUE(future.running());
  EXPECT_FALSE(future.done());

  gate.open();
  EXPECT_EQ(future.result(), 5);
  EXPECT_TRUE(future.done());
  EXPECT_FALSE(future.running() || future.cancelled());
  EXPECT_FALSE(future.exception());
}

TYPED_TEST(Futures, FailureIsThrownAtEveryRead) {
  TypeParam pool(1);
  const Future<int> future = pool.submit(fail, "no luck");
  EXPECT_THROW((void)future.result(), std::runtime_error);
  EXPECT_THROW((void)future.result(), std::runtime_error);
  EXPECT_TRUE(holds<std::runtime_error>(future.exception(), "no luck"));
  EXPECT_TRUE(future.done());
  EXPECT_FALSE(future.cancelled());
}

TYPED_TEST(Futures, TimedOutReadLeavesTheTaskRunning) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const Future<int> future = busy.futures().front();
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THROW((void)future.result(20ms), TimeoutError);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
  EXPECT_THROW((void)future.exception(0s), TimeoutError);
  EXPECT_TRUE(future.running());
  busy.release();
  EXPECT_EQ(future.result(0s), 0);
}

TYPED_TEST(Futures, ManyThreadsReadOneResult) {
  EventLog seen;
  const auto gate = Gate::create();
  TypeParam pool(1);
  const Future<int> future = pool.submit(hold, gate, 9);
  std::vector<std::thread> readers(4);
  for (std::thread& reader : readers) reader = std::thread([&seen, future] { seen.add(future.result()); });
  gate.wait_for_arrivals(1);
  gate.open();
  for (std::thread& reader : readers) reader.join();
  EXPECT_EQ(seen.events(), std::vector({9, 9, 9, 9}));
}

TYPED_TEST(Futures, BecomeDoneWithNobodyWaiting) {
  TypeParam pool(1);
  const Future<int> future = pool.submit(square, 3);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!future.done() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  EXPECT_TRUE(future.done());
}

TYPED_TEST(Futures, VoidTaskHasRunWhenResultReturns) {
  const auto runs = Counter::create();
  TypeParam pool(1);
  const Future<void> future = pool.submit(count_silently, runs);
  future.result();
  EXPECT_EQ(runs.value(), 1);
}

TYPED_TEST(Futures, MoveOnlyValueIsReadInPlaceThenTakenOnce) {
  TypeParam pool(1);
  Future<std::unique_ptr<int>> future = pool.submit(box, 4);
  EXPECT_EQ(*future.result(), 4);
  EXPECT_EQ(*future.take(), 4);
  EXPECT_THROW((void)future.result(), InvalidStateError);
  EXPECT_EQ(*pool.submit(box, 5).result(), 5);
}

TYPED_TEST(Futures, OutliveTheirPool) {
  Future<int> succeeded;
  Future<int> failed;
  {
    TypeParam pool(1);
    succeeded = pool.submit(square, 6);
    failed = pool.submit(fail, "late");
  }
  EXPECT_EQ(succeeded.result(0s), 36);
  EXPECT_TRUE(holds<std::runtime_error>(failed.exception(0s), "late"));
  EXPECT_FALSE(succeeded.cancel());
  EXPECT_FALSE(succeeded.request_stop());
  EXPECT_FALSE(succeeded.kill());
}

}  // namespace
}  // namespace isopool::test
