#include <atomic>
#include <memory>
#include <ranges>
#include <set>
#include <span>
#include <stdexcept>
#include <thread>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

// Counts the objects in this process that hold a number, and cannot be saved with a negative one.
struct Tracked {
  static inline std::atomic<int> alive = 0;

  explicit Tracked(int value = 0) : number(value) { ++alive; }
  Tracked(const Tracked& other) : Tracked(other.number) {}
  Tracked& operator=(const Tracked&) = default;
  ~Tracked() { --alive; }

  void serialize(auto& archive, unsigned /*version*/) {
    if (number < 0) throw std::runtime_error("negative");
    archive & number;
  }

  int number;
};

Tracked track(int number) { return Tracked(number); }
ISOPOOL_TASK(track);

int untrack(const Tracked& tracked) {
  if (tracked.number < 0) throw std::runtime_error("negative");
  return tracked.number;
}
ISOPOOL_TASK(untrack);

CONTRACT_SUITE(MapControls, Executors);

TYPED_TEST(MapControls, ToVectorGivesAllValuesOrTheFirstError) {
  TypeParam pool(2);
  EXPECT_EQ(pool.map(square, numbers(100)).to_vector(), squares(100));
  EXPECT_EQ(*pool.map(box, numbers(3)).to_vector().at(2), 2);
  auto task = ScriptedSquare::create();
  task.throws = 5;
  EXPECT_TRUE(
      holds<std::runtime_error>(thrown_by([&] { return pool.map(task, numbers(9)).to_vector(); }), "item 5"));
}

TYPED_TEST(MapControls, RequestStopReachesRunningItemsAndCancelsTheRest) {
  TypeParam pool(1);
  const auto starts = Counter::create();
  const auto workers = static_cast<std::size_t>(pool.max_workers());
  Progress last;
  MapResults<int> results = pool.map(MapOptions{.on_progress = [&](const Progress& now) { last = now; }},
                                     run_until_stopped, std::vector(workers + 50, starts));
  auto outcomes = results.outcomes();
  const std::jthread stopper([&] {
    starts.wait_for(pool.max_workers());
    results.request_stop();
  });
  std::size_t stopped = 0;
  std::size_t cancelled = 0;
  for (const auto& outcome : outcomes) {
    if (outcome.ok() && outcome.value() == 1) ++stopped;
    if (!outcome.ok() && holds<CancelledError>(outcome.exception())) ++cancelled;
  }
  EXPECT_EQ(stopped, static_cast<std::size_t>(starts.value()));
  EXPECT_EQ(stopped + cancelled, workers + 50);
  EXPECT_GT(cancelled, 0U);
  EXPECT_EQ(last, (Progress{.done = stopped, .failed = 0, .total = workers + 50}));
}

TYPED_TEST(MapControls, KillEndsAnEndlessMap) {
  TypeParam pool(2);
  auto task = ScriptedSquare::create();
  task.runs_until_stopped = 0;
  int read = 0;
  const auto input = std::views::iota(0) | std::views::transform([&](int n) { return ++read, n; });
  auto outcomes = pool.map(MapOptions{.buffer_size = 1}, task, input).outcomes();
  task.runs.wait_for(1);
  outcomes.kill();
  int count = 0;
  for (const auto& outcome : outcomes) count += holds<CancelledError>(outcome.exception()) ? 1 : 100;
  EXPECT_EQ(count, 1);
  EXPECT_EQ(read, 1);
}

TYPED_TEST(MapControls, StoppedMapIsNotMistakenForAWholeOne) {
  TypeParam pool(1);
  MapResults<int> results = pool.map(MapOptions{.buffer_size = 1}, square, numbers(3));
  EXPECT_EQ(*results.begin(), 0);
  results.request_stop();
  EXPECT_THROW(static_cast<void>(results.to_vector()), CancelledError);
}

TYPED_TEST(MapControls, EachOutcomeHasItsInputEvenIfThatCouldNotBeSent) {
  TypeParam pool(2);
  const auto element = [](int n) { return Tracked(n % 7 == 3 ? -n : n); };
  for (const MapOptions& options : {MapOptions{}, MapOptions{.buffer_size = 9, .ordered = false}}) {
    std::set<std::size_t> seen;
    for (const auto& outcome :
         pool.map_with_input(options, untrack, std::views::iota(0, 60) | std::views::transform(element))) {
      EXPECT_EQ(outcome.input().number, element(static_cast<int>(outcome.index())).number);
      EXPECT_EQ(outcome.ok(), outcome.input().number >= 0);
      seen.insert(outcome.index());
    }
    EXPECT_EQ(seen.size(), 60U);
  }
}

TYPED_TEST(MapControls, InputIsRightThoughTheRangeReusesItsBuffer) {
  TypeParam pool(1);
  std::string buffer;
  const auto line = [&buffer](char letter) { return std::string_view(buffer.assign(2, letter)); };
  const auto copy = [](std::string_view text) { return std::string(text); };
  std::string seen;
  for (const auto& outcome :
       pool.map_with_input(copy, std::views::iota('a', 'd') | std::views::transform(line))) {
    seen += outcome.input() + ':' + outcome.value() + ' ';
  }
  EXPECT_EQ(seen, "aa:aa bb:bb cc:cc ");

  const auto row = [&buffer](char letter) { return std::span<char>(buffer.assign(2, letter)); };
  const auto first = [](std::span<const char> letters) { return letters[0]; };
  seen.clear();
  for (const auto& outcome :
       pool.map_with_input(first, std::views::iota('a', 'd') | std::views::transform(row)))
    seen += {outcome.input()[0], outcome.value()};
  EXPECT_EQ(seen, "aabbcc");
}

TYPED_TEST(MapControls, ResultsAndInputsAreLetGoOncePassed) {
  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  auto pool = std::make_unique<TypeParam>(1);
  MapResults<Tracked> results = pool->map(MapOptions{.chunk_size = 20}, track, numbers(20));
  auto outcomes = pool->map_with_input(MapOptions{.chunk_size = 20}, untrack, std::vector<Tracked>(20));
  pool.reset();
  int left = 40;
  for (auto item = results.begin(); item != results.end(); ++item) EXPECT_EQ(Tracked::alive, left--);
  for (auto item = outcomes.begin(); item != outcomes.end(); ++item) EXPECT_EQ(Tracked::alive, left--);
  EXPECT_EQ(Tracked::alive, 0);
}

TYPED_TEST(MapControls, SlowInputDoesNotHoldBackAFinishedResult) {
  TypeParam pool(2);
  int read = 0;
  const auto slowly = [&](int n) {
    // The sleep makes the input slow. The order comes from waiting for the items before.
    do {
      std::this_thread::sleep_for(12ms);
    } while (pool.stats().succeeded != pool.stats().submitted);
    return ++read, n;
  };
  MapResults<int> results = pool.map(square, std::views::iota(0) | std::views::transform(slowly));
  EXPECT_EQ(*results.begin(), 0);
  EXPECT_LE(read, 2);
}

}  // namespace
}  // namespace isopool::test
