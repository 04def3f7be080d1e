#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Callbacks, Executors);

TYPED_TEST(Callbacks, RunOnceInOrderOfAddingWithNobodyWaiting) {
  EventLog log;
  TypeParam pool(1);
  const auto gate = Gate::create();
  Future<int> future = pool.submit(hold, gate, 10);
  for (int i = 0; i < 3; ++i) {
    future.add_done_callback([&log, i](const Future<int>& done) { log.add(done.result(0s) + i); });
  }
  EXPECT_TRUE(log.events().empty());
  gate.open();
  log.wait_for(3);
  pool.shutdown();
  EXPECT_EQ(log.events(), std::vector({10, 11, 12}));
}

TYPED_TEST(Callbacks, RunAtOnceIfAlreadyDone) {
  TypeParam pool(1);
  Future<int> future = pool.submit(square, 3);
  EXPECT_EQ(future.result(), 9);
  bool called = false;
  future.add_done_callback([&](const Future<int>& done) { called = done == future; });
  EXPECT_TRUE(called);
}

TYPED_TEST(Callbacks, RunAfterFailureAndAfterCancellation) {
  EventLog log;
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const auto note = [&log](const Future<int>& done) { log.add(done.cancelled() ? 1 : 2); };
  Future<int> cancelled = pool.submit(square, 1);
  cancelled.add_done_callback(note);
  pool.submit(fail, "no luck").add_done_callback(note);
  cancelled.cancel();
  log.wait_for(1);
  busy.release();
  EXPECT_EQ(log.wait_for(2), std::vector({1, 2}));
}

TYPED_TEST(Callbacks, ExceptionIsReportedAndGoesNoFurther) {
  EventLog log;
  TypeParam pool(1);
  const auto gate = Gate::create();
  Future<int> future = pool.submit(hold, gate, 4);
  future.add_done_callback([](const Future<int>&) { throw std::runtime_error("careless callback"); });
  future.add_done_callback([&log](const Future<int>&) { log.add(1); });
  testing::internal::CaptureStderr();
  gate.open();
  log.wait_for(1);
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "careless callback"));
  EXPECT_EQ(future.result(), 4);
  EXPECT_EQ(pool.submit(square, 2).result(), 4);
}

TYPED_TEST(Callbacks, MayUseTheirFutureAndPool) {
  EventLog log;
  TypeParam pool(1);
  const auto gate = Gate::create();
  Future<int> future = pool.submit(hold, gate, 3);
  future.add_done_callback([&](Future<int> done) {
    EXPECT_FALSE(done.cancel());
    EXPECT_EQ(pool.stats().succeeded, 1U);
    pool.submit(square, done.result()).add_done_callback([&](const Future<int>& next) {
      log.add(next.result());
    });
  });
  gate.open();
  EXPECT_EQ(log.wait_for(1), std::vector({9}));
}

TYPED_TEST(Callbacks, SlowOneDelaysNoResultAndNoTimeout) {
  const auto task_gate = Gate::create();
  const auto callback_gate = Gate::create();
  TypeParam pool(2);
  Future<int> first = pool.submit(hold, task_gate, 1);
  first.add_done_callback([&](const Future<int>&) { callback_gate.pass(); });
  task_gate.open();
  callback_gate.wait_for_arrivals(1);
  EXPECT_EQ(first.result(patience / 2), 1);
  EXPECT_EQ(pool.submit(square, 5).result(patience / 2), 25);
  const Future<int> overrun = pool.submit(TaskOptions{.timeout = 20ms}, run_until_stopped, Counter::create());
  EXPECT_TRUE(holds<TaskTimeout>(overrun.exception(patience / 2)));
  callback_gate.open();
}

TYPED_TEST(Callbacks, NoneIsLostWhenAddingRacesWithCompletion) {
  EventLog log;
  TypeParam pool(2);
  for (const int n : numbers(5'000)) {
    pool.submit(square, n).add_done_callback([&log](const Future<int>& done) { log.add(done.result()); });
  }
  pool.shutdown();
  std::vector<int> seen = log.events();
  std::sort(seen.begin(), seen.end());
  EXPECT_EQ(seen, squares(5'000));
}

}  // namespace
}  // namespace isopool::test
