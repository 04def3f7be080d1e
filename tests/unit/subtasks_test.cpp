// The task of a thread pool may wait for other tasks of that pool.

#include <gtest/gtest.h>

#include <functional>
#include <isopool/isopool.hpp>
#include <mutex>
#include <ranges>
#include <thread>
#include <vector>

#include "support/checks.hpp"
#include "support/gate.hpp"

namespace isopool::test {
namespace {

using namespace std::chrono_literals;

enum class WaitStyle : std::uint8_t { result, when_all, as_completed, after, then, map };

int count_leaves(ThreadPoolExecutor& pool, WaitStyle style, int depth) {
  if (depth == 0) return 1;
  const auto below = [&pool, style](int lower) { return count_leaves(pool, style, lower); };
  int sum = 0;
  if (style == WaitStyle::map) {
    for (const int leaves : pool.map(below, std::vector{depth - 1, depth - 1})) sum += leaves;
    return sum;
  }
  const std::vector halves{pool.submit(below, depth - 1), pool.submit(below, depth - 1)};
  switch (style) {
    case WaitStyle::when_all:
      for (const int leaves : when_all(halves).result()) sum += leaves;
      return sum;
    case WaitStyle::as_completed:
      for (const Future<int>& half : as_completed(halves)) sum += half.result();
      return sum;
    case WaitStyle::after:
      return pool.submit(std::plus<int>(), after(halves[0]), after(halves[1]))
          .result();  // NOLINT(*-transparent-*)
    case WaitStyle::then:
      return halves[1].then([&](int second) { return halves[0].result() + second; }).result();
    default:
      return halves[0].result() + halves[1].result();
  }
}

TEST(Subtasks, RecursionFinishesOnAnyNumberOfThreadsAndAddsNone) {
  for (const int threads : {1, 2, 5}) {
    for (const WaitStyle style : {WaitStyle::result, WaitStyle::when_all, WaitStyle::as_completed,
                                  WaitStyle::after, WaitStyle::then, WaitStyle::map}) {
      ThreadPoolExecutor pool(threads);
      EXPECT_EQ(pool.submit(count_leaves, std::ref(pool), style, 8).result(), 256);
      EXPECT_LE(pool.stats().workers_started, threads) << static_cast<int>(style);
    }
  }
}

int count_links(ThreadPoolExecutor& pool, int below) {
  return below == 0 ? 0 : 1 + pool.submit(count_links, std::ref(pool), below - 1).result();
}

TEST(Subtasks, AChainThatOutgrowsOneStackGoesOnInAnother) {
  ThreadPoolExecutor pool({.max_workers = 1, .stack_size = 1 << 20});
  EXPECT_EQ(count_links(pool, 3000), 3000);
}

TEST(Subtasks, AWaitingTaskRunsOnlyWhatItWaitsFor) {
  ThreadPoolExecutor pool(1);
  std::vector<int> order;
  const auto note = [&](int step) { order.push_back(step); };
  pool.submit([&] {
        pool.submit({.priority = 1}, note, 3);
        pool.submit(note, 1).result();
        note(2);
      })
      .result();
  pool.shutdown();
  EXPECT_EQ(order, (std::vector{1, 2, 3}));
}

TEST(Subtasks, APoolThatDoesNotStallGivesEachTaskItsOwnThread) {
  ThreadPoolExecutor pool(2);
  const Gate gate = Gate::create();
  pool.submit([&] { gate.pass(); });
  const auto shares_its_index = pool.submit([&] {
    const Future<int> index = pool.submit(this_task::worker_index);
    gate.open();
    return index.result() == this_task::worker_index();
  });
  EXPECT_FALSE(shares_its_index.result());
}

TEST(Subtasks, ALongTaskOnAnotherThreadIsNoStall) {
  ThreadPoolExecutor pool(2);
  pool.submit([] { std::this_thread::sleep_for(1500ms); });
  const auto shares_its_index =
      pool.submit([&] { return pool.submit(this_task::worker_index).result() == this_task::worker_index(); });
  EXPECT_FALSE(shares_its_index.result());
}

TEST(Subtasks, ACallbackDoesNotRunOnTopOfTheTaskThatWaits) {
  ThreadPoolExecutor pool(1);
  std::mutex mutex;
  Promise<int> seen;
  pool.submit([&] {
    const std::lock_guard lock(mutex);
    const Future<int> inner = pool.submit([] { return 3; });
    inner.add_done_callback([&](const Future<int>& done) {
      const std::lock_guard again(mutex);
      seen.set_result(done.result());
    });
    return inner.result();
  });
  EXPECT_EQ(seen.future().result(), 3);
  pool.shutdown();
}

TEST(Subtasks, AWaitForTheFirstOfTwoDoesNotRunTheLoser) {
  ThreadPoolExecutor pool(2);
  ASSERT_EQ(pool.submit(count_leaves, std::ref(pool), WaitStyle::result, 6).result(), 64);
  const Gate gate = Gate::create();
  const Future<void> winner = pool.submit([&] { gate.pass(); });
  gate.wait_for_arrivals(1);
  const auto race = pool.submit([&] {
    const Future<void> loser = pool.submit([] {
      while (!this_task::stop_requested()) std::this_thread::yield();
    });
    gate.open();
    const WaitResult<void> ends = wait({loser, winner}, ReturnWhen::first_completed);
    loser.request_stop();
    return ends.done.size();
  });
  EXPECT_EQ(race.result(), 1U);
}

TEST(Subtasks, AnItemInTheMiddleOfAChunkMayWait) {
  ThreadPoolExecutor pool(1);
  const auto sum_below = [&](int end) {
    int sum = 0;
    for (const int n : pool.map({.chunk_size = 3}, std::identity(), std::views::iota(0, end))) sum += n;
    return sum;
  };
  int end = 0;
  for (const int sum : pool.map({.chunk_size = 8}, sum_below, std::views::iota(0, 20))) {
    EXPECT_EQ(sum, end * (end - 1) / 2);
    ++end;
  }
  EXPECT_EQ(pool.stats().succeeded, 20U + 190U);
}

TEST(Subtasks, EachHasItsOwnStopRequest) {
  ThreadPoolExecutor pool(1);
  const Gate gate = Gate::create();
  const auto outer = pool.submit([&] {
    gate.pass();
    const bool inner = pool.submit(this_task::stop_requested).result();
    return std::pair(inner, this_task::stop_requested());
  });
  gate.wait_for_arrivals(1);
  outer.request_stop();
  gate.open();
  EXPECT_EQ(outer.result(), std::pair(false, true));
}

TEST(Subtasks, ATimedWaitKeepsItsTimeAndAStreamGetsASpareThread) {
  ThreadPoolExecutor pool(1);
  const Gate gate = Gate::create();
  const auto outer = pool.submit([&] {
    EXPECT_THROW(pool.submit([&] { gate.pass(); }).result(10ms), TimeoutError);
    gate.open();
    const auto three = [](const Emitter<int>& out) {
      for (int n = 0; n != 3; ++n) out.emit(n);
    };
    return std::ranges::distance(pool.stream({.buffer_size = 1}, three)) +
           pool.submit([] { return 4; }).result(patience);
  });
  EXPECT_EQ(outer.result(), 7);
}

TEST(Subtasks, TasksThatWaitForEachOtherGetADeadlock) {
  ThreadPoolExecutor pool(2);
  Promise<Future<void>> second;
  const Future<void> first = pool.submit([&] { second.future().result().result(); });
  second.set_result(pool.submit([first] { first.result(); }));
  EXPECT_TRUE(holds<Deadlock>(first.exception(), "a task or callback would wait for a future"));
}

TEST(Subtasks, OneThatIsQueuedLateGoesAheadOfLaterCallbacks) {
  const auto sleep_for_ms = [](int count) { return std::this_thread::sleep_for(count * 1ms), count; };
  // After the first round's stall, the main thread looks for one often.
  for (int round = 0; round != 12; ++round) {
    ThreadPoolExecutor pool(1);
    ThreadPoolExecutor other(1);
    const Gate gate = Gate::create();
    const Future<void> first = pool.submit([&] { gate.pass(); });
    Promise<int> relayed;
    std::vector<int> order;
    first.add_done_callback([&](const Future<void>& /*done*/) {
      order.push_back(other.submit(sleep_for_ms, round).then(pool, sleep_for_ms).result());
      order.push_back(relayed.future().result());
    });
    first.add_done_callback([&](const Future<void>& /*done*/) {
      order.push_back(-1);
      relayed.set_result(-2);
    });
    const Future<void> last = first.then([] {});
    gate.open();
    last.result();
    pool.shutdown();
    ASSERT_EQ(order, (std::vector{round, -1, -2}));
  }
}

TEST(Subtasks, OneThatAnotherThreadTakesAndBlocksInGivesADeadlock) {
  ThreadPoolExecutor pool(2);
  const Promise<int> unset;
  pool.submit([] { std::this_thread::sleep_for(1300ms); });  // it ends between two looks of the outer task
  const Future<int> outer =
      pool.submit([&] { return pool.submit([&] { return unset.future().result(); }).result(); });
  EXPECT_TRUE(holds<Deadlock>(outer.exception()));
  pool.shutdown();
}

TEST(Subtasks, APromiseThatAQueuedTaskSetsIsKept) {
  ThreadPoolExecutor pool(1);
  Promise<int> promise;
  const Future<int> waiting = pool.submit([&] { return promise.future().result(); });
  pool.submit([&] { promise.set_result(4); });
  EXPECT_EQ(waiting.result(), 4);
}

}  // namespace
}  // namespace isopool::test
