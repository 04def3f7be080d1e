#include <cstdint>
#include <string>
#include <utility>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

// The task counts that are not zero.
std::string task_counts(const PoolStats& stats) {
  std::string text;
  for (const auto& [name, count] : {std::pair<const char*, std::uint64_t>{"submitted", stats.submitted},
                                    {"pending", stats.pending},
                                    {"running", stats.running},
                                    {"succeeded", stats.succeeded},
                                    {"failed", stats.failed},
                                    {"cancelled", stats.cancelled},
                                    {"crashes", stats.crashes},
                                    {"timeouts", stats.timeouts},
                                    {"retries", stats.retries}}) {
    if (count != 0)
      text.append(text.empty() ? "" : " ").append(name).append("=").append(std::to_string(count));
  }
  return text;
}

CONTRACT_SUITE(Stats, Executors);

TYPED_TEST(Stats, AreUpToDateWhenAFutureIsDone) {
  TypeParam pool(2);
  EXPECT_EQ(task_counts(pool.stats()), "");
  for (std::uint64_t count = 1; count <= 300; ++count) {
    (void)pool.submit(square, 2).result();
    ASSERT_EQ(pool.stats().succeeded, count);
  }
  (void)pool.submit(fail, "no luck").exception();
  EXPECT_EQ(task_counts(pool.stats()), "submitted=301 succeeded=300 failed=1");
}

TYPED_TEST(Stats, TellPendingFromRunningAndCancelled) {
  TypeParam pool(2);
  const BusyWorkers busy(pool);
  pool.submit(square, 1);
  pool.submit(square, 2);
  pool.submit(square, 3).cancel();
  const int workers = pool.max_workers();
  EXPECT_EQ(task_counts(pool.stats()), "submitted=" + std::to_string(workers + 3) +
                                           " pending=2 running=" + std::to_string(workers) + " cancelled=1");
  EXPECT_EQ(pool.stats().workers_started, static_cast<std::uint64_t>(workers));
}

TYPED_TEST(Stats, CountATimeoutAsFailedAndAKillAsCancelled) {
  const auto starts = Counter::create();
  TypeParam pool(1);
  Future<int> killed = pool.submit(run_until_stopped, starts);
  starts.wait_for(1);
  killed.kill();
  EXPECT_THROW((void)killed.result(), CancelledError);
  (void)pool.submit(TaskOptions{.timeout = 10ms}, run_until_stopped, starts).exception();
  EXPECT_EQ(task_counts(pool.stats()), "submitted=2 failed=1 cancelled=1 timeouts=1");
}

TYPED_TEST(Stats, CountAMapsItemsAndSurviveShutdown) {
  auto task = ScriptedSquare::create();
  task.throws = 3;
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const MapResults<int> unread = pool.map(MapOptions{.chunk_size = 10}, task, numbers(25));
  EXPECT_EQ(pool.stats().pending, 25U);
  busy.release();
  pool.shutdown();
  const int workers = pool.max_workers();
  EXPECT_EQ(task_counts(pool.stats()), "submitted=" + std::to_string(workers + 25) +
                                           " succeeded=" + std::to_string(workers + 24) + " failed=1");
}

}  // namespace
}  // namespace isopool::test
