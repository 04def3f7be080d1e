// After quick tasks, a rank holds more than its workers can take. The contract must hold for those too.
#include <algorithm>
#include <array>
#include <ranges>
#include <thread>
#include <vector>

#include "mpi/ranks.hpp"

namespace isopool::test {
namespace {

// Queues tasks that hold `count` workers right behind a burst of quick ones. What is submitted next is then
// sent ahead to ranks that are about to stall.
std::vector<Future<int>> stall_after_a_burst(MpiPoolExecutor& pool, const Gate& gate, int count) {
  EXPECT_EQ(read_all(pool.map(MapOptions{.chunk_size = 1}, square, numbers(2'000))), squares(2'000));
  std::vector<Future<int>> stalled;
  for (const int n : numbers(count)) stalled.push_back(pool.submit(hold, gate, n));
  return stalled;
}

std::vector<Future<int>> submit_runs(MpiPoolExecutor& pool, const Counter& runs, int count) {
  std::vector<Future<int>> futures(static_cast<std::size_t>(count));
  for (Future<int>& future : futures) future = pool.submit(count_run, runs);
  return futures;
}

TEST(Lookahead, TaskThatWaitsOnARankIsPendingAndCanBeCancelled) {
  const auto gate = Gate::create();
  const auto runs = Counter::create();
  MpiPoolExecutor pool(1);
  const auto stalled = stall_after_a_burst(pool, gate, pool.max_workers());
  gate.wait_for_arrivals(pool.max_workers());
  std::vector<Future<int>> waiting = submit_runs(pool, runs, 60);

  for (const Future<int>& future : stalled) EXPECT_TRUE(future.running() && !future.cancel());
  EXPECT_EQ(pool.stats().pending, 60U);
  for (Future<int>& future : waiting | std::views::take(30)) {
    EXPECT_FALSE(future.running());
    EXPECT_TRUE(future.cancel() && future.cancelled());
  }
  pool.shutdown({.wait = false, .cancel_futures = true});
  for (const Future<int>& future : waiting) EXPECT_TRUE(future.cancelled());
  gate.open();
  pool.shutdown();
  EXPECT_EQ(runs.value(), 0);
}

TEST(Lookahead, TasksBehindLongOnesMoveToTheIdleWorker) {
  const auto gate = Gate::create();
  const auto runs = Counter::create();
  MpiPoolExecutor pool(1);
  const auto stalled = stall_after_a_burst(pool, gate, pool.max_workers() - 1);
  EXPECT_TRUE(wait(submit_runs(pool, runs, 300), patience / 2).not_done.empty());
  EXPECT_EQ(runs.value(), 300);
  gate.open();
}

// Quick items make the slices large. Then come some that stay slow until a second rank has run one of them.
struct SlowUntilShared {
  std::array<Counter, rank_count> slow_runs;  // by rank

  bool is_shared() const {
    return std::ranges::count_if(slow_runs, [](const Counter& runs) { return runs.value() != 0; }) > 1;
  }
  int operator()(int item) const {
    if (20'000 <= item && item < 20'200) {
      slow_runs.at(static_cast<std::size_t>(own_rank())).increment();
      if (!is_shared()) std::this_thread::sleep_for(20ms);
    }
    return item * item;
  }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    for (Counter& runs : slow_runs) archive & runs;
  }
};

TEST(Lookahead, RestOfASliceThatProvesSlowMovesToAnIdleRank) {
  SlowUntilShared task;
  std::ranges::generate(task.slow_runs, Counter::create);
  MpiPoolExecutor pool(1);
  EXPECT_EQ(read_all(pool.map(task, numbers(40'000))), squares(40'000));
  EXPECT_TRUE(task.is_shared());
}

TEST(Lookahead, CancelThatRacesWithTheStartIsExact) {
  const auto runs = Counter::create();
  MpiPoolExecutor pool(1);
  int kept = 0;
  for (int round = 0; round < 40; ++round) {
    std::vector<Future<int>> futures = submit_runs(pool, runs, 200);
    (void)futures.front().result();  // by now the ranks hold many of the others
    for (Future<int>& future : futures) {
      const bool has_started = future.running() || future.done();
      const bool is_cancelled = future.cancel();
      EXPECT_FALSE(has_started && is_cancelled);
      EXPECT_EQ(future.cancelled(), is_cancelled);
      if (!is_cancelled) ++kept;
    }
    (void)wait(futures);
  }
  pool.shutdown();
  EXPECT_EQ(runs.value(), kept);
}

}  // namespace
}  // namespace isopool::test
