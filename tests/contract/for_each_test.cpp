#include <boost/serialization/split_member.hpp>
#include <boost/serialization/string.hpp>
#include <cstdlib>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

void scale(int& number, int factor) { number *= factor; }
ISOPOOL_TASK(scale);

// Its cache stays behind when it crosses.
struct Cached {
  void serialize(auto& archive, unsigned /*version*/) { archive & text; }

  std::string text;
  int cache = 0;
};

// Its load() expects an empty object.
struct Appending {
  void save(auto& archive, unsigned /*version*/) const { archive << text; }
  void load(auto& archive, unsigned /*version*/) {
    std::string more;
    archive >> more;
    text += more;
  }
  BOOST_SERIALIZATION_SPLIT_MEMBER()

  std::string text;
};

struct Shelf {
  const int number = 0;
  std::vector<Cached> entries;
};

// Squares in place, after doing to its item what the script says.
struct SquareInPlace {
  void operator()(int& item) const { item = script(std::exchange(item, -1)); }
  ScriptedSquare script;
};

CONTRACT_SUITE(ForEach, Executors);

TYPED_TEST(ForEach, ChangesTheElementsOfAnyRange) {
  TypeParam pool(2);
  std::vector<int> row = numbers(50'000);
  pool.for_each(scale, row, numbers(50'000) | std::views::take(1000));
  pool.for_each(scale, row | std::views::drop(1000), broadcast(0));
  std::vector<int> expected = squares(1000);
  expected.resize(50'000);
  EXPECT_EQ(row, expected);

  std::list<int> scattered{1, 2, 3, 4};
  pool.for_each(scale, scattered | std::views::filter([](int n) { return n % 2 != 0; }), std::views::iota(2));
  EXPECT_EQ(scattered, (std::list{2, 2, 9, 4}));

  const SharedArray<int> array(100'000);
  std::iota(array.begin(), array.end(), 0);
  pool.for_each(scale, array, std::views::iota(1, 100'000) | std::views::transform([](int) { return 3; }));
  EXPECT_TRUE(std::ranges::equal(std::views::take(array, 99'999), std::views::iota(0, 99'999), {}, {},
                                 [](int n) { return 3 * n; }));
  EXPECT_EQ(array.back(), 99'999);
  EXPECT_EQ(pool.stats().succeeded, 50'000U + 2U + 99'999U);
}

TYPED_TEST(ForEach, AGenericTaskWritesThroughItsReferencesAlone) {
  TypeParam pool(2);
  std::map<std::string, int> counts{{"a", 1}, {"b", 2}};
  std::vector<std::string> names{"x", "y"};
  std::vector<int> read{10, 20};
  // Were the last two written back, they would overlap.
  const auto mix = [](auto& entry, auto&& name, const auto& first, auto second) {
    entry.second += first + second;
    name += entry.first;
  };
  pool.for_each(mix, counts, names, read, read);
  EXPECT_EQ(counts, (std::map<std::string, int>{{"a", 21}, {"b", 42}}));
  EXPECT_EQ(names, (std::vector<std::string>{"xa", "yb"}));
}

TYPED_TEST(ForEach, SpansAreWrittenBack) {
  TypeParam pool(2);
  std::vector<int> table = numbers(6);
  const auto row_at = [&](std::size_t row) { return std::span(table).subspan(3 * row, 3); };
  pool.for_each([](auto row) { std::ranges::reverse(row); },
                std::views::iota(std::size_t{0}, std::size_t{2}) | std::views::transform(row_at));
  EXPECT_EQ(table, (std::vector{2, 1, 0, 5, 4, 3}));

  std::deque<std::vector<int>> rows{{1, 2}, {}, {3}};
  pool.for_each([](std::span<int> row, long value) { std::ranges::fill(row, value); }, rows,
                std::views::iota(7, 10));
  EXPECT_EQ(rows, (std::deque<std::vector<int>>{{7, 7}, {}, {9}}));
}

TYPED_TEST(ForEach, MembersThatSerializeLeavesOutKeepTheirValues) {
  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  TypeParam pool(2);
  std::vector<Cached> loose{{"a", 1}};
  std::vector<Shelf> shelves{{7, {{"b", 2}}}};
  pool.for_each([](Cached& own, Shelf& shelf) { std::swap(own.text, shelf.entries.at(0).text); }, loose,
                shelves);
  EXPECT_EQ(std::pair(loose[0].text, loose[0].cache), std::pair(std::string("b"), 1));
  EXPECT_EQ(std::pair(shelves[0].entries.at(0).text, shelves[0].entries.at(0).cache),
            std::pair(std::string("a"), 2));
}

TYPED_TEST(ForEach, ALoadThatAddsToItsObjectStillGivesTheTasksValue) {
  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  TypeParam pool(2);
  std::vector<Appending> notes{{"a"}};
  pool.for_each([](auto& note) mutable { note.text += 'b'; }, notes);
  EXPECT_EQ(notes[0].text, "ab");
}

TYPED_TEST(ForEach, RefusesWritesThatWouldBeLostBeforeAnyItemRuns) {
  TypeParam pool(2);
  std::vector<int> row = numbers(4);
  const auto swap = [](int& a, int& b) { std::swap(a, b); };
  EXPECT_THROW(pool.for_each(swap, row, row), std::invalid_argument);
  EXPECT_THROW(pool.for_each(swap, row, row | std::views::drop(1)), std::invalid_argument);
  const auto twice =
      numbers(4) | std::views::transform([&](int n) -> int& { return row.at(n % 2 == 0 ? 0 : 1); });
  EXPECT_THROW(pool.for_each(scale, twice, broadcast(2)), std::invalid_argument);
  EXPECT_THROW(pool.for_each(scale, std::span(row).subspan(1), row), std::invalid_argument);
  EXPECT_EQ(pool.stats().submitted, 0U);
  pool.for_each(swap, row, row | std::views::drop(2));
  EXPECT_EQ(row, (std::vector{2, 3, 0, 1}));
}

TYPED_TEST(ForEach, RunsEveryItemAndThenThrowsTheFirstError) {
  TypeParam pool(2);
  SquareInPlace task{ScriptedSquare::create()};
  task.script.throws = 3;
  std::vector<int> row = numbers(20);
  Progress last;
  const MapOptions options{.on_progress = [&](const Progress& now) { last = now; }};
  EXPECT_TRUE(holds<std::runtime_error>(thrown_by([&] { pool.for_each(options, task, row); }), "item 3"));
  row.at(3) = 9;
  EXPECT_EQ(row, squares(20));
  EXPECT_EQ(last, (Progress{20, 1, 20}));
}

TYPED_TEST(ForEach, AtItsTimeoutItWaitsUntilNoItemRunsAndKeepsWhatHasSucceeded) {
  TypeParam pool(2);
  SquareInPlace task{ScriptedSquare::create()};
  task.script.runs_until_stopped = 5;
  std::vector<int> row = numbers(6);
  pool.for_each(task, std::span(row).first(2));
  const MapOptions options{.timeout = 1s, .chunk_size = 1};
  EXPECT_THROW(pool.for_each(options, task, std::span(row)), TimeoutError);
  EXPECT_EQ(pool.stats().running + pool.stats().pending, 0U);
  EXPECT_EQ(row.at(4), 16);
}

TEST(ThreadForEach, TheTaskIsDestroyedBeforeTheLoopReturns) {
  ThreadPoolExecutor pool(2);
  const auto captured = std::make_shared<int>();
  for (int round = 0; round != 1000; ++round) {
    pool.for_each([captured](int /*item*/) {}, std::views::iota(0, 4));
    ASSERT_EQ(captured.use_count(), 1);
  }
}

CONTRACT_SUITE(IsolatedForEach, IsolatingExecutors);

TYPED_TEST(IsolatedForEach, AnItemThatGivesUpAtTheTimeoutIsNotWrittenBack) {
  TypeParam pool(2);
  std::vector<int> row(2);
  const auto until_stopped = [](int& item) {
    item = 1;
    while (!this_task::stop_requested()) std::this_thread::yield();
  };
  EXPECT_THROW(pool.for_each({.timeout = 50ms}, until_stopped, row), TimeoutError);
  EXPECT_EQ(row, std::vector<int>(2));
}

TYPED_TEST(IsolatedForEach, ACrashNamesItsItemAndLeavesThatElementAsItWas) {
  TypeParam pool(2);
  SquareInPlace task{ScriptedSquare::create()};
  task.script.aborts = 13;
  std::vector<int> row = numbers(40);
  const std::exception_ptr error = thrown_by([&] { pool.for_each({.chunk_size = 5}, task, row); });
  EXPECT_TRUE(holds<WorkerCrashed>(error, "(item 13)"));
  EXPECT_TRUE(caught_as<WorkerCrashed>(error).task_name().ends_with("SquareInPlace"));
  EXPECT_EQ(std::exchange(row.at(13), 169), 13);
  EXPECT_EQ(row, squares(40));

  task.script.aborts_once = std::exchange(task.script.aborts, ScriptedSquare::none);
  row = numbers(40);
  pool.for_each({.task = {.retries = 1}}, task, row);
  EXPECT_EQ(row, squares(40));
}

}  // namespace
}  // namespace isopool::test
