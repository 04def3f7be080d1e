#include <gtest/gtest.h>

#include <atomic>
#include <isopool/isopool.hpp>
#include <ranges>
#include <thread>
#include <vector>

namespace isopool::test {
namespace {

using namespace std::chrono_literals;

static_assert(std::ranges::input_range<CompletionQueue<void>>);

TEST(CompletionQueue, GivesEachFutureOnceInTheOrderOfCompletion) {
  CompletionQueue<int> queue;
  EXPECT_FALSE(queue.next());
  std::vector<Promise<int>> promises(3);
  promises[2].set_result(2);
  for (const std::size_t index : {0U, 1U, 0U, 2U, 2U}) queue.add(promises[index].future());
  EXPECT_EQ(queue.size(), 3U);
  EXPECT_EQ(queue.next().value().result(), 2);
  EXPECT_THROW(static_cast<void>(queue.next(1ms)), TimeoutError);
  promises[1].set_result(1);
  EXPECT_TRUE(promises[0].future().cancel());
  for (const Future<int>& first : queue | std::views::take(1)) EXPECT_EQ(first.result(), 1);
  EXPECT_TRUE(queue.next().value().cancelled());
  EXPECT_EQ(queue.size(), 0U);
  EXPECT_THROW(queue.add({}), InvalidStateError);
}

TEST(CompletionQueue, ManyThreadsAddAndTake) {
  ThreadPoolExecutor pool(2);
  CompletionQueue<int> queue;
  std::atomic<long> sum = 0;
  const auto add_and_take = [&] {
    for (int n = 1; n <= 2000; ++n) {
      queue.add(pool.submit([n] { return n; }));
      if (n % 4 != 0) continue;
      for (const Future<int>& done : queue) sum += done.result(0s);
    }
  };
  {
    const std::jthread first(add_and_take);
    const std::jthread second(add_and_take);
  }
  EXPECT_EQ(sum, 2000 * 2001);
}

TEST(CompletionQueue, MayEndWhileItsFuturesComplete) {
  ThreadPoolExecutor pool(2);
  for (int round = 0; round != 200; ++round) {
    CompletionQueue<void> queue;
    for (int n = 0; n != 20; ++n) queue.add(pool.submit([] {}));
  }
  pool.shutdown();
  EXPECT_EQ(pool.stats().succeeded, 4000U);
}

TEST(CompletionQueue, AWaitThatCannotEndIsADeadlock) {
  const Promise<int> unset;
  CompletionQueue<int> queue;
  queue.add(unset.future());
  EXPECT_THROW(static_cast<void>(queue.next()), Deadlock);
}

}  // namespace
}  // namespace isopool::test
