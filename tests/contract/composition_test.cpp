#include <array>
#include <coroutine>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {

// The least that a coroutine needs: it starts at once and frees itself. In the unnamed namespace it would
// draw a false -Wsubobject-linkage from g++ 12 in a unity build.
struct Detached {
  struct promise_type {  // NOLINT(readability-identifier-naming): the language fixes the name
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

namespace {

constexpr int saw_failure = -1;
constexpr int saw_cancellation = -2;

Detached await_each(std::vector<Future<int>> futures, EventLog* log) {
  for (Future<int>& future : futures) {
    try {
      log->add(co_await future);
    } catch (const CancelledError&) {
      log->add(saw_cancellation);
    } catch (const std::runtime_error&) {
      log->add(saw_failure);
    }
  }
}

template <class Pool>
Detached await_void_then_move_only(Pool* pool, Counter runs, EventLog* log) {
  const Future<void> counted = pool->submit(count_silently, runs);
  co_await counted;
  const std::unique_ptr<int> boxed = co_await pool->submit(box, runs.value());
  log->add(*boxed);
}

int plus_one(int n) { return n + 1; }

CONTRACT_SUITE(Composition, Executors);

TYPED_TEST(Composition, ThenGivesAFutureOfTheFunctionsValue) {
  TypeParam pool(1);
  const auto gate = Gate::create();
  const Future<std::string> text =
      pool.submit(hold, gate, 6).then(square).then([](int n) { return std::to_string(n); });
  EXPECT_FALSE(text.done());
  gate.open();
  EXPECT_EQ(text.result(), "36");
}

TYPED_TEST(Composition, ChainOfAHundredThousandDoesNotOverflowTheStack) {
  TypeParam pool(1);
  const auto gate = Gate::create();
  Future<int> last = pool.submit(hold, gate, 0);
  for (int i = 0; i < 100'000; ++i) last = last.then(plus_one);
  gate.open();
  EXPECT_EQ(last.result(), 100'000);
}

TYPED_TEST(Composition, ThenSubmitsToAPool) {
  TypeParam pool(1);
  ThreadPoolExecutor threads(1);
  EXPECT_EQ(pool.submit(square, 2).then(threads, square).then(pool, square).result(), 256);
  EXPECT_EQ(pool.submit(box, 3).then(pool, unbox).result(), 3);
  EXPECT_EQ(pool.stats().succeeded, 4U);
}

TYPED_TEST(Composition, ErrorAndCancellationPassForward) {
  TypeParam pool(1);
  Promise<int> cancelled;
  const Future<int> after_cancel = cancelled.future().then(pool, square);
  cancelled.future().cancel();
  EXPECT_THROW((void)after_cancel.result(), CancelledError);
  EXPECT_TRUE(after_cancel.cancelled());
  EXPECT_TRUE(holds<std::runtime_error>(pool.submit(fail, "first").then(pool, square).exception(), "first"));
  const PoolStats stats = pool.stats();
  EXPECT_EQ(std::tuple(stats.submitted, stats.failed, stats.cancelled), std::tuple(3U, 2U, 1U));
}

TYPED_TEST(Composition, CancellationDoesNotPassBack) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  Future<int> source = pool.submit(square, 3);
  EXPECT_TRUE(source.then(pool, square).cancel());
  busy.release();
  EXPECT_EQ(source.result(), 9);
}

TYPED_TEST(Composition, ThenOnAPoolThatIsShutDownOrGoneFails) {
  Promise<int> early;
  Promise<int> late;
  Future<int> after_destruction;
  {
    TypeParam pool(1);
    const Future<int> after_shutdown = early.future().then(pool, square);
    after_destruction = late.future().then(pool, square);
    pool.shutdown();
    early.set_result(1);
    EXPECT_TRUE(holds<ShutdownError>(after_shutdown.exception()));
  }
  late.set_result(1);
  EXPECT_TRUE(holds<ShutdownError>(after_destruction.exception()));
}

TYPED_TEST(Composition, ChainOfThePoolsWorkFinishesAsThePoolLeavesScope) {
  const auto gate = Gate::create();
  Promise<int> start;
  Future<int> end;
  {
    TypeParam pool(1);
    end = start.future().then(pool, [](int n) { return n; });
    end = pool.submit(hold, gate, after(end))
              .then([](int n) { return n + 1; })
              .then(pool, square)
              .then(pool, square);
    start.set_result(1);
    pool.shutdown({.wait = false});
    gate.open();
  }
  EXPECT_EQ(end.result(0s), 16);
}

TYPED_TEST(Composition, StepThatWaitsForAPromiseThroughOthersDoesNotHoldUpTheShutdown) {
  Promise<int> set;
  Promise<int> unset;
  ThreadPoolExecutor threads(1);
  std::vector<Future<int>> steps;
  {
    TypeParam pool(1);
    steps.push_back(unset.future().then([](int n) { return n; }).then(threads, square).then(pool, square));
    steps.push_back(steps.back().then(pool, square));
    steps.push_back(when_all({set.future(), unset.future()}).then(pool, [](const std::vector<int>& all) {
      return all[0];
    }));
    set.set_result(1);
    pool.shutdown();
    steps.push_back(set.future().then(pool, square));
  }
  for (const Future<int>& step : steps) EXPECT_TRUE(holds<ShutdownError>(step.exception()));
}

TYPED_TEST(Composition, StepThatFollowsSeveralPromisesFinishesOnceAllAreSet) {
  const auto gate = Gate::create();
  std::array<Promise<int>, 2> promises;
  Future<int> end;
  {
    TypeParam pool(1);
    const auto held = [&](const Promise<int>& promise) {
      return pool.submit(hold, gate, after(promise.future()));
    };
    const Future<int> both = pool.submit(add, after(held(promises[0])), after(held(promises[1])));
    end = when_all({both, held(promises[0])}).then(pool, [](const std::vector<int>& all) {
      return all[0] * all[1];
    });
    promises[0].set_result(2);
    promises[1].set_result(3);
    pool.shutdown({.wait = false});
    gate.open();
  }
  EXPECT_EQ(end.result(0s), 10);
}

TYPED_TEST(Composition, PoolThatACallbackDestroysDoesNotWaitForALaterCallback) {
  auto pool = std::make_unique<TypeParam>(1);
  Promise<int> promise;
  promise.future().add_done_callback([&](const Future<int>& /*done*/) { pool.reset(); });
  const Future<int> step = promise.future().then([](int n) { return n; }).then(*pool, square);
  promise.set_result(1);
  EXPECT_TRUE(holds<ShutdownError>(step.exception(), "from a callback"));
}

TYPED_TEST(Composition, WhenAllGathersInInputOrder) {
  TypeParam pool(2);
  const auto gate = Gate::create();
  const std::vector<Future<int>> futures{pool.submit(hold, gate, 1), pool.submit(square, 2)};
  const Future<std::vector<int>> all = when_all(futures);
  EXPECT_EQ(futures[1].result(), 4);
  EXPECT_FALSE(all.done());
  gate.open();
  EXPECT_EQ(all.result(), std::vector({1, 4}));
}

TYPED_TEST(Composition, CoAwaitResumesWithTheValueErrorOrCancellation) {
  EventLog log;
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  std::vector<Future<int>> futures{pool.submit(square, 3), pool.submit(fail, "no luck"),
                                   pool.submit(square, 4)};
  futures.back().cancel();
  await_each(futures, &log);
  EXPECT_TRUE(log.events().empty());
  busy.release();
  EXPECT_EQ(log.wait_for(3), std::vector({9, saw_failure, saw_cancellation}));
}

TYPED_TEST(Composition, CoAwaitTakesVoidAndMoveOnlyFutures) {
  EventLog log;
  TypeParam pool(1);
  await_void_then_move_only(&pool, Counter::create(), &log);
  EXPECT_EQ(log.wait_for(1), std::vector({1}));
}

}  // namespace
}  // namespace isopool::test
