#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "mpi/ranks.hpp"

namespace isopool::test {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

// No stretch of it repeats at a power of two, so a misplaced piece shows.
std::string pattern(std::size_t size) {
  std::string text(size, '\0');
  for (std::size_t i = 0; i != size; ++i) text[i] = static_cast<char>(1 + i % 251);
  return text;
}

std::string echo_at_gate(const Gate& gate, std::string text) {
  gate.pass();
  return text;
}
ISOPOOL_TASK(echo_at_gate);

std::string append_mark(std::string text) { return std::move(text) + '!'; }
ISOPOOL_TASK(append_mark);

int first_at_gate(const Gate& gate, const SharedArray<const int>& values) {
  gate.pass();
  return values.front();
}
ISOPOOL_TASK(first_at_gate);

// In a worker of that rank, how much of the rank's shared heap is in memory.
int heap_mebibytes(const Gate& gate, int rank) {
  gate.pass();
  if (own_rank() != rank) return 0;
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (!read_symlink(descriptor).native().starts_with("/memfd:isopool-heap")) continue;
    struct stat status{};
    ::stat(descriptor.path().c_str(), &status);
    return static_cast<int>(status.st_blocks / 2048);
  }
  throw std::logic_error("this worker has no heap");
}
ISOPOOL_TASK(heap_mebibytes);

struct Prefix {
  std::string text;
  std::string operator()(const std::string& rest) const { return text + rest; }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & text;
  }
};

int remembered = 0;

template <class Element>
struct Remember {
  SharedArray<Element> values;
  void operator()() const { remembered = values.back(); }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & values;
  }
};

TEST(Transfer, ValuesOfEverySizeReachEveryRankAndReturn) {
  MpiPoolExecutor pool(1);
  constexpr std::size_t limit = detail::inline_limit - sizeof(std::size_t);
  for (const std::size_t size : {std::size_t{0}, limit / 2, limit, limit + 1, 20 * mebibyte}) {
    const std::string text = pattern(size);
    for (const auto& echo : on_every_worker(pool, echo_at_gate, text))
      EXPECT_TRUE(echo.result() == text) << size;
  }
}

// The list of their sizes alone is longer than a piece of a message.
TEST(Transfer, TaskMayBringThousandsOfArrays) {
  std::vector<SharedArray<const int>> arrays;
  for (int i = 0; i != 5'000; ++i) {
    const SharedArray<int> array(1);
    array.front() = i;
    arrays.emplace_back(array);
  }
  const auto are_in_order = [](const Gate& gate, const std::vector<SharedArray<const int>>& given) {
    gate.pass();
    return std::ranges::equal(given, numbers(5'000), {}, [](const auto& array) { return array.front(); });
  };
  MpiPoolExecutor pool(1);
  for (const auto& future : on_every_worker(pool, are_in_order, arrays)) EXPECT_TRUE(future.result());
}

TEST(Transfer, LargeExceptionReturnsFromEveryRank) {
  MpiPoolExecutor pool(1);
  const auto throw_at_gate = [](const Gate& gate) {
    gate.pass();
    throw std::length_error(pattern(mebibyte));
  };
  for (const auto& future : on_every_worker(pool, throw_at_gate)) {
    EXPECT_TRUE(caught_as<std::length_error>(future.exception()).what() == pattern(mebibyte));
  }
}

TEST(Transfer, MapMixesSmallAndLargeItemsWithASmallOrLargeTask) {
  std::vector<std::string> items;
  for (std::size_t i = 0; i != 60; ++i) items.push_back(pattern(i % 7 == 3 ? 200'000 + i : i));
  MpiPoolExecutor pool(1);
  for (const Prefix& task : {Prefix{"small"}, Prefix{pattern(300'000)}}) {
    for (const auto& outcome : pool.map(task, items).outcomes()) {
      EXPECT_TRUE(outcome.value() == task(items[outcome.index()])) << outcome.index();
    }
  }
}

// A large slice arrives with the earlier items of its batch still between it and the task.
TEST(Transfer, EarlierItemsOfABatchAreNoPartOfTheTask) {
  std::vector<std::string> items;
  for (std::size_t i = 0; i != 60; ++i) items.push_back(pattern(i % 7 == 6 ? 200'000 + i : i));
  const auto join = [](const std::string& text, const std::string& suffix) { return text + suffix; };
  MpiPoolExecutor pool(1);
  const auto expect_marked = [&](auto results) {
    for (const auto& outcome : results.outcomes()) {
      EXPECT_TRUE(outcome.value() == append_mark(items[outcome.index()])) << outcome.index();
    }
  };
  const MapOptions singly{.chunk_size = 1};
  expect_marked(pool.map(singly, append_mark, items));
  expect_marked(pool.map(singly, join, items, std::vector<std::string>(items.size(), "!")));
  expect_marked(pool.map(singly, join, items, broadcast(std::string("!"))));
}

TEST(Transfer, ChunkMayHaveVeryManyItems) {
  MpiPoolExecutor pool(1);
  const std::vector<int> items = numbers(600'000);
  const std::vector<int> zeros(items.size());
  EXPECT_TRUE(read_all(pool.map(MapOptions{.chunk_size = 200'000}, add, items, zeros)) == items);
}

TEST(Transfer, ArrayIsCopiedToARankOnceAndFreedThereWithItsLastHolder) {
  MpiPoolExecutor pool(1);
  const auto heap_of_rank_1 = [&] {
    return std::ranges::max(results_of(on_every_worker(pool, heap_mebibytes, 1)));
  };
  int heap_with_array = 0;  // may include spare pages of earlier payloads
  {
    const SharedArray<int> table(16 * mebibyte);
    const SharedArray<const int> read_only = table;
    table.front() = 1;
    EXPECT_EQ(results_of(on_every_worker(pool, first_at_gate, read_only)), std::vector({1, 1, 1}));
    table.front() = 2;
    const std::vector<int> seen = results_of(on_every_worker(pool, first_at_gate, read_only));
    EXPECT_EQ(std::ranges::count(seen, 1), rank_count - 1);  // rank 0's workers share the original
    heap_with_array = heap_of_rank_1();
    EXPECT_GE(heap_with_array, 64);
  }
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (heap_of_rank_1() > heap_with_array - 60) ASSERT_LT(std::chrono::steady_clock::now(), deadline);
}

// A rank is sent all the arrays of a batch, whichever of its items it runs.
TEST(Transfer, ABatchEndsWithTheFirstItemThatBringsAnotherArray) {
  using Array = SharedArray<const int>;
  using First = decltype([](const Array& values) { return values.front(); });
  detail::WireCalls<false>::MapCall<First, const Array&>::BatchBuilder batch(std::make_shared<const First>());
  const Array common(1);
  for (int item = 0; item != 3; ++item) ASSERT_FALSE(batch.add(common));
  EXPECT_FALSE(batch.is_heavy());
  ASSERT_FALSE(batch.add(Array(1)));
  EXPECT_TRUE(batch.is_heavy());
}

TEST(Transfer, InitializerTakesItsArrayToEveryRank) {
  const SharedArray<int> values(5'000);
  values.back() = 17;
  MpiPoolExecutor pool(PoolOptions{.max_workers = 1, .initializer = Remember<const int>{values}});
  const auto recall = [](const Gate& gate) {
    gate.pass();
    return remembered;
  };
  EXPECT_EQ(results_of(on_every_worker(pool, recall)), std::vector(rank_count, 17));
}

TEST(Transfer, WritableArrayBehindASerializeIsRefusedWithTheFix) {
  const Remember<int> task{SharedArray<int>(1)};
  MpiPoolExecutor pool(1);
  EXPECT_TRUE(holds<SerializationError>(thrown_by([&] { pool.submit(task); }), "SharedArray<const T>"));
  EXPECT_TRUE(holds<SerializationError>(
      thrown_by([&] { const MpiPoolExecutor other(PoolOptions{.initializer = task}); })));
}

// Needs about 16 GiB. Run it with --gtest_also_run_disabled_tests.
TEST(Transfer, DISABLED_ValueOver2GibibytesReachesAnotherRankAndReturns) {
  MpiPoolExecutor pool(1);
  const auto occupy_rank_0 = [](const Gate& gate) {
    gate.pass();
    while (own_rank() == 0 && !this_task::stop_requested()) std::this_thread::sleep_for(10ms);
  };
  on_every_worker(pool, occupy_rank_0);
  std::string text = pattern(2'100 * mebibyte);
  const std::string echo = pool.submit(append_mark, text).result();
  EXPECT_TRUE(echo == (text += '!'));
  pool.shutdown({.kill_running = true});
}

}  // namespace
}  // namespace isopool::test
