#include <gtest/gtest.h>

#include <chrono>
#include <isopool/isopool.hpp>
#include <memory>
#include <stdexcept>

#include "support/checks.hpp"
#include "unit/promised.hpp"

namespace isopool::test {
namespace {

using namespace std::chrono_literals;

int successor(int n) { return n + 1; }

Future<int> chain_from(Future<int> future, int length) {
  for (int i = 0; i < length; ++i) future = future.then(successor);
  return future;
}

TEST(Then, OnADoneFutureRunsAtOnceAndMayBranch) {
  Promised set(1);
  set.succeed(0);
  EXPECT_EQ(chain_from(set.futures[0], 1).result(0s), 1);
  EXPECT_EQ(chain_from(set.futures[0], 2).result(0s), 2);
}

TEST(Then, GoesToAndFromVoid) {
  Promise<void> start;
  int seen = 0;
  const Future<void> end = start.future().then([] { return 5; }).then([&seen](int n) { seen = n; });
  start.set_result();
  EXPECT_FALSE(end.exception(0s));
  EXPECT_EQ(seen, 5);
}

TEST(Then, TakesAMoveOnlyValueAndFunction) {
  Promise<std::unique_ptr<int>> promise;
  const Future<int> sum =
      promise.future().then([a = std::make_unique<int>(1)](std::unique_ptr<int> b) { return *a + *b; });
  promise.set_result(std::make_unique<int>(2));
  EXPECT_EQ(sum.result(0s), 3);
  EXPECT_THROW((void)promise.future().take(), InvalidStateError);
}

TEST(Then, FunctionsExceptionPassesForwardOnly) {
  Promised set(1);
  const Future<int> end =
      chain_from(set.futures[0].then([](int) -> int { throw std::domain_error("midway"); }), 2);
  set.succeed(0);
  EXPECT_TRUE(holds<std::domain_error>(end.exception(0s), "midway"));
  EXPECT_EQ(set.futures[0].result(), 0);
}

TEST(Then, CancelledStepNeverRuns) {
  Promised set(1);
  bool ran = false;
  EXPECT_TRUE(set.futures[0].then([&ran](int) { ran = true; }).cancel());
  EXPECT_FALSE(set.futures[0].done());
  set.succeed(0);
  EXPECT_FALSE(ran);
}

TEST(Then, LongChainFailsIsCancelledOrIsAbandonedWithoutRecursion) {
  constexpr int length = 100'000;
  Promised set(3);
  const Future<int> failed = chain_from(set.futures[0], length);
  const Future<int> cancelled = chain_from(set.futures[1], length);
  const Future<int> abandoned = chain_from(set.futures[2], length);
  set.fail(0, "at the root");
  set.futures[1].cancel();
  set.promises.clear();
  EXPECT_TRUE(holds<std::runtime_error>(failed.exception(0s), "at the root"));
  EXPECT_TRUE(cancelled.cancelled());
  EXPECT_TRUE(holds<InvalidStateError>(abandoned.exception(0s)));
}

TEST(Then, StepMayReadAChainThatItCompletes) {
  Promised set(2);
  const Future<int> inner = chain_from(set.futures[1], 1);
  const Future<int> outer = set.futures[0].then([&](int) {
    set.succeed(1);
    return inner.result(1s);
  });
  set.succeed(0);
  EXPECT_EQ(outer.result(0s), 2);
}

TEST(Then, ACancelledStepLetsGoOfItsFunctionAndLeavesTheOthers) {
  Promise<int> source;
  const auto captured = std::make_shared<int>(1);
  std::vector<Future<int>> steps(5);
  for (Future<int>& step : steps) step = source.future().then([captured](int n) { return n + *captured; });
  for (const std::size_t cancelled : {4U, 0U, 2U, 2U}) EXPECT_TRUE(steps[cancelled].cancel());
  EXPECT_EQ(captured.use_count(), 3);
  source.set_result(1);
  EXPECT_EQ(steps[1].result() + steps[3].result(), 4);
}

}  // namespace
}  // namespace isopool::test
