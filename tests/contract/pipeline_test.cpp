// A map over the results of another, and a search that adds tasks as results come.

#include <algorithm>
#include <ranges>
#include <stdexcept>
#include <thread>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Pipelines, Executors);

TYPED_TEST(Pipelines, AnItemThatFailedEarlierHasThatErrorAtItsIndex) {
  TypeParam pool(2);
  auto first = ScriptedSquare::create();
  first.throws = 3;
  auto second = ScriptedSquare::create();
  second.throws = 25;
  const ItemErrors errors =
      errors_among_squares(pool.map(add, pool.map(first, numbers(50)), broadcast(0)), 50);
  ASSERT_EQ(errors.size(), 1U);
  EXPECT_TRUE(holds<std::runtime_error>(errors.at(3), "item 3"));

  std::vector<int> inputs;
  for (const auto& outcome : pool.map_with_input(second, pool.map(first, numbers(7)))) {
    inputs.push_back(thrown_by([&] { return outcome.input(); }) ? -1 : outcome.input());
    EXPECT_EQ(outcome.ok(), outcome.index() != 3 && outcome.index() != 5);
  }
  EXPECT_EQ(inputs, (std::vector{0, 1, 4, -1, 16, 25, 36}));
  EXPECT_EQ(second.runs.value(), 6);
}

TYPED_TEST(Pipelines, AnUnorderedFirstStageIsReadInInputOrder) {
  TypeParam pool(2);
  auto first = ScriptedSquare::create();
  first.waits_at_gate = 0;
  MapResults<int> unordered = pool.map({.chunk_size = 1, .ordered = false}, first, numbers(5));
  while (pool.stats().succeeded != 4) std::this_thread::yield();
  MapResults<int> second = pool.map(add, std::move(unordered), broadcast(0));
  first.gate.open();
  EXPECT_EQ(second.to_vector(), squares(5));
}

TYPED_TEST(Pipelines, LaterStagesFinishItemsWhileTheFirstStillRuns) {
  TypeParam pool(2);
  auto first = ScriptedSquare::create();
  first.waits_at_gate = 9;
  MapResults<int> last = pool.map(
      add, pool.map(add, pool.map({.chunk_size = 1}, first, numbers(10)), broadcast(1)), broadcast(-1));
  int item = 0;
  for (const int value : last) {
    EXPECT_EQ(value, item * item);
    if (++item == 9) first.gate.open();
  }
  EXPECT_EQ(item, 10);
}

TYPED_TEST(Pipelines, TheSecondStageGoesAheadOfTheFirstsQueue) {
  TypeParam pool(1);
  const Gate gate = Gate::create();
  const auto slow = [](const Gate& pace, int n) {
    if (n != 0 && pace.arrivals() == 0) std::this_thread::sleep_for(20ms);
    return n;
  };
  auto first = pool.map({.chunk_size = 1}, slow, broadcast(gate), numbers(3000));
  EXPECT_EQ(*pool.map(square, std::move(first)).begin(), 0);
  EXPECT_LT(pool.stats().succeeded, 1500U);
  gate.open();
  gate.pass();
}

TYPED_TEST(Pipelines, ATimeoutOrAStopEndsAWaitForTheFirstStage) {
  TypeParam pool(1);
  const Gate gate = Gate::create();
  const auto held = [&](const MapOptions& options) {
    return pool.map(options, hold, broadcast(gate), numbers(2));
  };
  EXPECT_THROW(pool.map({.timeout = 20ms}, square, held({})).wait(), TimeoutError);
  EXPECT_THROW(pool.map(square, held({.timeout = 20ms})).wait(), TimeoutError);
  const MapOptions whole_chunks{.timeout = 20ms, .chunk_size = 4};
  EXPECT_THROW(pool.map(whole_chunks, square, pool.map({.chunk_size = 4}, square, held({}))).wait(),
               TimeoutError);
  MapResults<int> stopped = pool.map(square, held({}));
  const std::jthread stopper([&] { stopped.request_stop(); });
  EXPECT_THROW(stopped.wait(), CancelledError);
  gate.open();
}

TYPED_TEST(Pipelines, ASumTakesAnEndlessOrAMoveOnlyStage) {
  TypeParam pool(2);
  EXPECT_EQ(pool.reduce(add, 0, unbox, pool.map(box, numbers(2000))), 1'999'000);
  EXPECT_EQ(pool.reduce(add, 0, add, pool.map(square, std::views::iota(0)), std::views::iota(0, 4)), 20);
}

TYPED_TEST(Pipelines, ACompletionQueueTakesMoreWhileItIsRead) {
  TypeParam pool(2);
  CompletionQueue<int> queue;
  queue.add(pool.submit(add, 0, 1));
  std::vector<int> seen;
  for (const Future<int>& done : queue) {
    seen.push_back(done.result(0s));
    for (int child = 2 * seen.back(); child < 256 && child < 2 * seen.back() + 2; ++child)
      queue.add(pool.submit(add, 0, child));
  }
  seen.push_back(0);
  std::ranges::sort(seen);
  EXPECT_EQ(seen, numbers(256));
}

}  // namespace
}  // namespace isopool::test
