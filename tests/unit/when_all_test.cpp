#include <gtest/gtest.h>

#include <chrono>
#include <isopool/isopool.hpp>
#include <memory>
#include <stdexcept>
#include <vector>

#include "support/checks.hpp"
#include "unit/promised.hpp"

namespace isopool::test {
namespace {

using namespace std::chrono_literals;

TEST(WhenAll, OfNothingIsDoneAtOnce) { EXPECT_TRUE(when_all(std::vector<Future<int>>()).result(0s).empty()); }

TEST(WhenAll, KeepsInputOrderAndLeavesCopyableValuesReadable) {
  Promised set(3);
  const Future<std::vector<int>> all = when_all(set.futures);
  set.succeed(2);
  set.succeed(0);
  EXPECT_FALSE(all.done());
  set.succeed(1);
  EXPECT_EQ(all.result(0s), std::vector({0, 1, 2}));
  EXPECT_EQ(set.futures[2].result(), 2);
}

TEST(WhenAll, CountsADuplicateOnce) {
  Promised set(2);
  const Future<std::vector<int>> all = when_all(std::vector{set.futures[1], set.futures[0], set.futures[1]});
  set.succeed(0);
  set.succeed(1);
  EXPECT_EQ(all.result(0s), std::vector({1, 0}));
}

TEST(WhenAll, FailsWithTheFirstErrorAndCancelsNothing) {
  Promised set(3);
  const Future<std::vector<int>> all = when_all(set.futures);
  set.fail(2, "first");
  set.fail(0, "second");
  EXPECT_TRUE(holds<std::runtime_error>(all.exception(0s), "first"));
  EXPECT_FALSE(set.futures[1].done());
}

TEST(WhenAll, PassesCancellationForwardOnly) {
  Promised set(2);
  EXPECT_TRUE(when_all(set.futures).cancel());
  EXPECT_FALSE(set.futures[0].done());
  const Future<std::vector<int>> all = when_all(set.futures);
  set.futures[1].cancel();
  EXPECT_THROW((void)all.result(0s), CancelledError);
}

TEST(WhenAll, OfVoidFuturesIsVoid) {
  Promise<void> promise;
  const Future<void> all = when_all(std::vector{promise.future()});
  EXPECT_FALSE(all.done());
  promise.set_result();
  EXPECT_FALSE(all.exception(0s));
}

TEST(WhenAll, TakesMoveOnlyValues) {
  Promise<std::unique_ptr<int>> promise;
  auto all = when_all(std::vector{promise.future()});
  promise.set_result(std::make_unique<int>(6));
  EXPECT_EQ(*all.take().at(0), 6);
  EXPECT_THROW((void)promise.future().take(), InvalidStateError);
}

TEST(WhenAll, LetsGoOfItsInputsOnceItHasFailedOrIsCancelled) {
  using Value = std::shared_ptr<int>;
  const Promise<Value> never_set;
  for (const bool is_cancelled : {false, true}) {
    Promise<Value> failing;
    auto finished = std::make_unique<Promise<Value>>();
    finished->set_result(std::make_shared<int>());
    const std::weak_ptr<int> value = finished->future().result();
    const auto all = when_all({finished->future(), never_set.future(), failing.future()});
    finished.reset();
    EXPECT_FALSE(value.expired());
    is_cancelled ? static_cast<void>(all.cancel()) : failing.set_exception(std::range_error("no"));
    EXPECT_TRUE(value.expired());
  }
}

TEST(WhenAll, LongChainOfPromisesEndsWithoutRecursion) {
  std::vector<Promise<void>> promises(100'000);
  Future<void> all = promises.front().future();
  for (const Promise<void>& promise : promises) all = when_all({all, promise.future()});
  while (promises.size() != 1) {
    promises.back().set_result();
    promises.pop_back();
  }
  promises.front().set_result();
  EXPECT_TRUE(all.done());
}

}  // namespace
}  // namespace isopool::test
