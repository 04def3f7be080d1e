#include <thread>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

int sees_stop_request() { return this_task::stop_requested() ? 1 : 0; }
ISOPOOL_TASK(sees_stop_request);

CONTRACT_SUITE(Stopping, Executors);

TYPED_TEST(Stopping, PendingTaskThatIsCancelledStoppedOrKilledNeverRuns) {
  const auto runs = Counter::create();
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  std::vector<Future<int>> futures(3);
  for (Future<int>& future : futures) future = pool.submit(count_run, runs);
  EXPECT_TRUE(futures[0].cancel());
  EXPECT_TRUE(futures[1].request_stop());
  EXPECT_TRUE(futures[2].kill());
  for (Future<int>& future : futures) {
    EXPECT_TRUE(future.cancelled() && future.done() && !future.running());
    EXPECT_TRUE(future.cancel() && future.request_stop() && future.kill());
    EXPECT_THROW((void)future.result(), CancelledError);
    EXPECT_THROW((void)future.exception(), CancelledError);
  }
  busy.release();
  pool.shutdown();
  EXPECT_EQ(runs.value(), 0);
}

TYPED_TEST(Stopping, CancelSparesTheTasksAround) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  std::vector<Future<int>> kept;
  for (const int n : numbers(5'000)) {
    kept.push_back(pool.submit(square, n));
    ASSERT_TRUE(pool.submit(square, n).cancel());
  }
  busy.release();
  EXPECT_EQ(results_of(kept), squares(5'000));
}

TYPED_TEST(Stopping, CancelFailsOnceTheTaskHasStarted) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  Future<int> future = busy.futures().front();
  EXPECT_FALSE(future.cancel());
  busy.release();
  EXPECT_FALSE(future.cancel());
  EXPECT_EQ(future.result(), 0);
}

TYPED_TEST(Stopping, CancelWakesAWaiterWhileEveryWorkerIsBusy) {
  EventLog log;
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  Future<int> future = pool.submit(square, 2);
  const std::jthread waiter([&] {
    log.add(0);
    EXPECT_THROW((void)future.result(patience), CancelledError);
  });
  log.wait_for(1);
  EXPECT_THROW((void)future.result(10ms), TimeoutError);
  EXPECT_TRUE(future.cancel());
}

TYPED_TEST(Stopping, StopRequestReachesOnlyItsTaskWhoseOutcomeStands) {
  const auto starts = Counter::create();
  TypeParam pool(1);
  const BusyWorkers others(pool, 1);
  Future<int> future = pool.submit(run_until_stopped, starts);
  starts.wait_for(1);
  EXPECT_FALSE(future.request_stop());
  EXPECT_EQ(future.result(), 1);
  EXPECT_EQ(pool.submit(sees_stop_request).result(), 0);
}

TYPED_TEST(Stopping, KilledTaskEndsCancelledAndTheNextOneRuns) {
  const auto starts = Counter::create();
  TypeParam pool(1);
  const BusyWorkers others(pool, 1);
  Future<int> future = pool.submit(TaskOptions{.retries = 3}, run_until_stopped, starts);
  const Future<int> next = pool.submit(sees_stop_request);
  starts.wait_for(1);
  EXPECT_TRUE(future.kill());
  EXPECT_THROW((void)future.result(), CancelledError);
  EXPECT_TRUE(future.cancelled());
  EXPECT_TRUE(future.kill());
  EXPECT_EQ(next.result(), 0);
  EXPECT_EQ(starts.value(), 1);
}

TYPED_TEST(Stopping, KillLeavesAFinishedTaskAlone) {
  TypeParam pool(1);
  Future<int> future = pool.submit(square, 3);
  EXPECT_EQ(future.result(), 9);
  EXPECT_FALSE(future.kill());
  EXPECT_EQ(future.result(), 9);
}

TYPED_TEST(Stopping, OverrunningTaskTimesOutWithoutARetry) {
  const auto starts = Counter::create();
  TypeParam pool(1);
  const BusyWorkers others(pool, 1);
  const auto start = std::chrono::steady_clock::now();
  const Future<int> future =
      pool.submit(TaskOptions{.timeout = 50ms, .retries = 3}, run_until_stopped, starts);
  EXPECT_TRUE(holds<TaskTimeout>(future.exception(patience / 2)));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 50ms);
  EXPECT_FALSE(future.cancelled());
  EXPECT_EQ(pool.submit(sees_stop_request).result(), 0);
  EXPECT_EQ(pool.stats().retries, 0U);
}

TYPED_TEST(Stopping, ShortTimeoutFiresWhileALongerOneIsArmed) {
  const auto starts = Counter::create();
  TypeParam pool(2);
  Future<int> lenient = pool.submit(TaskOptions{.timeout = 1h}, run_until_stopped, starts);
  starts.wait_for(1);
  const Future<int> strict = pool.submit(TaskOptions{.timeout = 20ms}, run_until_stopped, starts);
  EXPECT_TRUE(holds<TaskTimeout>(strict.exception(patience / 2)));
  lenient.request_stop();
  EXPECT_EQ(lenient.result(), 1);
}

TYPED_TEST(Stopping, TimeoutDoesNotCountQueueing) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const Future<int> future = pool.submit(TaskOptions{.timeout = 400ms}, square, 3);
  EXPECT_THROW((void)future.result(450ms), TimeoutError);
  busy.release();
  EXPECT_EQ(future.result(), 9);
}

TYPED_TEST(Stopping, LongestTimeoutNeverFires) {
  TypeParam pool(1);
  const auto gate = Gate::create();
  const Future<int> future = pool.submit(TaskOptions{.timeout = std::chrono::hours::max()}, hold, gate, 1);
  gate.wait_for_arrivals(1);
  EXPECT_THROW((void)future.result(20ms), TimeoutError);
  gate.open();
  EXPECT_EQ(future.result(), 1);
}

TYPED_TEST(Stopping, ExceptionIsNotRetried) {
  auto task = ScriptedSquare::create();
  task.throws = 1;
  TypeParam pool(1);
  EXPECT_TRUE(
      holds<std::runtime_error>(pool.submit(TaskOptions{.retries = 3}, task, 1).exception(), "item 1"));
  EXPECT_EQ(task.runs.value(), 1);
}

}  // namespace
}  // namespace isopool::test
