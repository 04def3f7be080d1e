#include <atomic>
#include <cstddef>
#include <functional>
#include <mutex>
#include <ranges>
#include <string>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

class ProgressLog {
 public:
  std::function<void(const Progress&)> recorder() {
    return [this](const Progress& progress) {
      const std::unique_lock lock(mutex_, std::try_to_lock);
      ASSERT_TRUE(lock.owns_lock()) << "two calls at once";
      if (!reports_.empty()) {
        EXPECT_GE(progress.done, reports_.back().done);
      }
      EXPECT_LE(progress.failed, progress.done);
      reports_.push_back(progress);
    };
  }

  // Unlocked on purpose: the final call must be over when the reader reaches the end.
  const std::vector<Progress>& reports() const { return reports_; }

 private:
  std::mutex mutex_;
  std::vector<Progress> reports_;
};

CONTRACT_SUITE(MapProgress, Executors);

TYPED_TEST(MapProgress, FinalCallCountsFailuresAmongTheDone) {
  ProgressLog log;
  auto task = ScriptedSquare::create();
  task.throws = 5;
  TypeParam pool(2);
  errors_among_squares(
      pool.map(MapOptions{.chunk_size = 8, .on_progress = log.recorder()}, task, numbers(60)), 60);
  ASSERT_FALSE(log.reports().empty());
  EXPECT_EQ(log.reports().back().done, 60U);
  EXPECT_EQ(log.reports().back().failed, 1U);
  EXPECT_EQ(log.reports().back().total, 60U);
}

TYPED_TEST(MapProgress, EmptyInputGetsOneCall) {
  ProgressLog log;
  TypeParam pool(1);
  pool.map(MapOptions{.on_progress = log.recorder()}, square, numbers(0)).wait();
  ASSERT_EQ(log.reports().size(), 1U);
  EXPECT_EQ(log.reports().back().done, 0U);
}

TYPED_TEST(MapProgress, ComesAtMostTenTimesASecond) {
  ProgressLog log;
  TypeParam pool(2);
  const auto start = std::chrono::steady_clock::now();
  pool.map(MapOptions{.chunk_size = 1, .on_progress = log.recorder()}, square, numbers(10'000)).wait();
  const auto tenths = static_cast<std::size_t>((std::chrono::steady_clock::now() - start) / 100ms);
  EXPECT_LE(log.reports().size(), tenths + 2);
  EXPECT_EQ(log.reports().at(log.reports().size() - 1).done, 10'000U);
}

TYPED_TEST(MapProgress, EndlessInputIsReportedUnderWayWithoutATotal) {
  std::atomic<bool> reported = false;
  TypeParam pool(2);
  const auto note = [&reported](const Progress& progress) {
    EXPECT_FALSE(progress.total.has_value());
    if (progress.done > 0) reported = true;
  };
  const MapOptions options{.timeout = patience, .buffer_size = 8, .on_progress = note};
  for ([[maybe_unused]] const int value : pool.map(options, add, std::views::iota(0), std::views::iota(0))) {
    if (reported) break;
  }
  EXPECT_TRUE(reported);
}

TYPED_TEST(MapProgress, UnsizedInputThatEndsHasATotalInTheFinalCall) {
  ProgressLog log;
  TypeParam pool(2);
  const auto below_fifty = [](int n) { return n < 50; };
  pool.map(MapOptions{.on_progress = log.recorder()}, square,
           std::views::iota(0) | std::views::take_while(below_fifty))
      .wait();
  ASSERT_FALSE(log.reports().empty());
  EXPECT_EQ(log.reports().back(), (Progress{.done = 50, .total = 50}));
}

TYPED_TEST(MapProgress, ComesWithNobodyReading) {
  EventLog finished;
  TypeParam pool(2);
  const auto note = [&finished](const Progress& progress) {
    if (progress.done == progress.total) finished.add(static_cast<int>(progress.done));
  };
  const MapResults<int> unread = pool.map(MapOptions{.on_progress = note}, square, numbers(30));
  EXPECT_EQ(finished.wait_for(1).front(), 30);
}

TYPED_TEST(MapProgress, BarWritesTheFinalCountToStandardError) {
  TypeParam pool(2);
  testing::internal::CaptureStderr();
  pool.map(MapOptions{.on_progress = progress_bar()}, square, numbers(37)).wait();
  const std::string output = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(contains(output, "37"));
  EXPECT_FALSE(contains(output, "\r")) << "a log gets plain lines";
}

TYPED_TEST(MapProgress, CallbackMayCancelTheRest) {
  TypeParam pool(1);
  ScriptedSquare task = ScriptedSquare::create();
  task.waits_at_gate = 0;
  const Counter calls = Counter::create();
  const auto cancel = [&pool, calls, gate = task.gate](const Progress& /*now*/) {
    if (pool.stats().submitted != 50) return;  // `map` would throw ShutdownError
    gate.wait_for_arrivals(1);                 // another rank may finish an item before the first has started
    pool.shutdown({.cancel_futures = true});
    calls.increment();
  };
  MapResults<int> results =
      pool.map({.chunk_size = 1, .buffer_size = 50, .on_progress = cancel}, task, numbers(50));
  task.gate.open();
  for (const auto& outcome : results.outcomes()) EXPECT_TRUE(outcome.ok() || outcome.index() != 0);
  calls.wait_for(1);
}

TYPED_TEST(MapProgress, LastCallMayShutThePoolDown) {
  for (int round = 0; round < 5; ++round) {
    TypeParam pool(1);
    const auto end = [&pool](const Progress& now) {
      if (now.done == now.total) pool.shutdown();
    };
    EXPECT_EQ(pool.map({.on_progress = end}, square, numbers(3)).to_vector().size(), 3U);
  }
}

TYPED_TEST(MapProgress, CatchesUpWhileASlowItemRuns) {
  TypeParam pool(1);
  ScriptedSquare task = ScriptedSquare::create();
  task.waits_at_gate = 6;
  const Counter caught_up = Counter::create();
  const auto note = [caught_up](const Progress& now) {
    if (now.done == 6) caught_up.increment();
  };
  MapResults<int> results = pool.map({.chunk_size = 1, .on_progress = note}, task, numbers(7));
  caught_up.wait_for(1);
  task.gate.open();
  results.wait();
}

}  // namespace
}  // namespace isopool::test
