#include <memory>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(ShuttingDown, Executors);

TYPED_TEST(ShuttingDown, WaitsForSubmittedWork) {
  const auto runs = Counter::create();
  TypeParam pool(2);
  std::vector<Future<int>> futures(200);
  for (Future<int>& future : futures) future = pool.submit(count_run, runs);
  pool.shutdown();
  EXPECT_EQ(runs.value(), 200);
  EXPECT_TRUE(wait(futures, 0s).not_done.empty());
}

TYPED_TEST(ShuttingDown, RefusesNewWorkAndIsRepeatable) {
  TypeParam pool(1);
  pool.shutdown();
  pool.shutdown({.wait = false});
  pool.shutdown({.kill_running = true});
  EXPECT_THROW(pool.submit(square, 1), ShutdownError);
  EXPECT_THROW((void)pool.try_submit(square, 1), ShutdownError);
  EXPECT_THROW((void)pool.map(square, numbers(3)), ShutdownError);
  EXPECT_EQ(pool.stats().submitted, 0U);
}

TYPED_TEST(ShuttingDown, WithoutWaitingLetsPendingWorkFinish) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const Future<int> pending = pool.submit(square, 3);
  pool.shutdown({.wait = false});
  EXPECT_THROW(pool.submit(square, 1), ShutdownError);
  EXPECT_FALSE(pending.done());
  busy.release();
  EXPECT_EQ(pending.result(), 9);
}

TYPED_TEST(ShuttingDown, DestructorWaitsAfterAShutdownThatDidNot) {
  const auto runs = Counter::create();
  {
    TypeParam pool(1);
    const BusyWorkers busy(pool);
    for (int i = 0; i < 50; ++i) pool.submit(count_run, runs);
    pool.shutdown({.wait = false});
  }
  EXPECT_EQ(runs.value(), 50);
}

TYPED_TEST(ShuttingDown, CancelFuturesSparesOnlyWhatHasStarted) {
  const auto task = ScriptedSquare::create();
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const Future<int> pending = pool.submit(task, 1);
  MapResults<int> results = pool.map(task, numbers(10));
  pool.shutdown({.wait = false, .cancel_futures = true});
  EXPECT_TRUE(pending.cancelled());
  const ItemErrors errors = errors_among_squares(std::move(results), 10);
  EXPECT_EQ(errors.size(), 10U);
  EXPECT_TRUE(holds<CancelledError>(errors.at(9)));
  busy.release();
  pool.shutdown();
  EXPECT_EQ(results_of(busy.futures()), numbers(pool.max_workers()));
  EXPECT_EQ(task.runs.value(), 0);
}

TYPED_TEST(ShuttingDown, KillRunningCancelsEverythingEvenAfterAGentlerShutdown) {
  const auto starts = Counter::create();
  TypeParam pool(2);
  std::vector<Future<int>> futures(static_cast<std::size_t>(pool.max_workers()) + 3);
  for (Future<int>& future : futures) future = pool.submit(run_until_stopped, starts);
  starts.wait_for(pool.max_workers());
  pool.shutdown({.wait = false});
  pool.shutdown({.kill_running = true});
  for (const Future<int>& future : futures) EXPECT_TRUE(future.cancelled());
  EXPECT_EQ(starts.value(), pool.max_workers());
}

TYPED_TEST(ShuttingDown, KillRunningStartsNothingFromALongQueue) {
  const auto starts = Counter::create();
  TypeParam pool(1);
  std::vector<Future<int>> futures(3'000);
  // After quick tasks, a pool hands out work far ahead.
  for (Future<int>& future : futures) future = pool.submit(square, 1);
  EXPECT_TRUE(wait(futures, patience).not_done.empty());
  for (Future<int>& future : futures) future = pool.submit(run_until_stopped, starts);
  starts.wait_for(pool.max_workers());
  pool.shutdown({.kill_running = true});
  EXPECT_EQ(pool.stats().cancelled, futures.size());
  EXPECT_EQ(starts.value(), pool.max_workers());
}

TYPED_TEST(ShuttingDown, KillRunningStopsAChunkPartWay) {
  auto task = ScriptedSquare::create();
  task.runs_until_stopped = 2;
  TypeParam pool(1);
  const BusyWorkers others(pool, 1);
  MapResults<int> results = pool.map(MapOptions{.chunk_size = 10}, task, numbers(10));
  task.runs.wait_for(3);
  others.release();
  pool.shutdown({.kill_running = true});
  const ItemErrors errors = errors_among_squares(std::move(results), 10);
  EXPECT_TRUE(holds<CancelledError>(errors.at(2)));
  EXPECT_FALSE(errors.contains(0) || errors.contains(1));
}

TYPED_TEST(ShuttingDown, FromACallbackDoesNotWaitForItself) {
  EventLog log;
  const auto gate = Gate::create();
  TypeParam pool(1);
  pool.submit(hold, gate, 0).add_done_callback([&](const Future<int>&) {
    pool.shutdown();
    log.add(1);
  });
  const Future<int> later = pool.submit(square, 3);
  gate.open();
  log.wait_for(1);
  EXPECT_THROW(pool.submit(square, 1), ShutdownError);
  EXPECT_EQ(later.result(), 9);
}

TYPED_TEST(ShuttingDown, CallbackMayDestroyThePool) {
  EventLog log;
  const auto gate = Gate::create();
  auto pool = std::make_unique<TypeParam>(1);
  Future<int> first = pool->submit(hold, gate, 0);
  const Future<int> later = pool->submit(square, 3);
  first.add_done_callback([&log, owned = std::move(pool)](const Future<int>&) mutable {
    owned.reset();
    log.add(1);
  });
  gate.open();
  log.wait_for(1);
  EXPECT_EQ(later.result(patience), 9);
}

// A thread that is neither joined nor detached keeps its stack, and so its id.
TYPED_TEST(ShuttingDown, FuturesKeepNoThreadOfAPoolThatItsCallbackDestroyed) {
  std::vector<Future<int>> kept;
  std::set<std::thread::id> ids;
  while (ids.size() == kept.size()) {
    ASSERT_LT(kept.size(), 100U) << "no thread id was used again";
    const auto gate = Gate::create();
    auto pool = std::make_unique<TypeParam>(1);
    kept.push_back(pool->submit(hold, gate, 0));
    const Future<std::thread::id> id = kept.back().then([owned = std::move(pool)](int) mutable {
      owned.reset();
      return std::this_thread::get_id();
    });
    gate.open();
    ids.insert(id.result(patience));
  }
}

TYPED_TEST(ShuttingDown, EveryOneOfSeveralCallersWaits) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const Future<int> pending = pool.submit(square, 3);
  std::vector<std::thread> callers(3);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      pool.shutdown();
      EXPECT_TRUE(pending.done());
    });
  }
  EXPECT_THROW((void)pending.result(20ms), TimeoutError);
  busy.release();
  for (std::thread& caller : callers) caller.join();
}

}  // namespace
}  // namespace isopool::test
