#include <algorithm>
#include <cstddef>
#include <iterator>
#include <ranges>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

// What a map has done to a Source.
struct SourceUse {
  int items_read = 0;
  std::thread::id allowed_thread = std::this_thread::get_id();
  bool other_thread_read = false;
};

// 0, 1, 2, ... as a single-pass range with no size.
struct Source {
  static constexpr int never = -1;

  SourceUse* use;
  int ends_at = never;
  int throws_at = never;

  struct Iterator;
  Iterator begin() const;
  static std::default_sentinel_t end() { return {}; }
};

struct Source::Iterator {
  using value_type = int;
  using difference_type = std::ptrdiff_t;

  const Source* source;
  int position;

  int operator*() const {
    if (position == source->throws_at) throw std::runtime_error("unreadable input");
    SourceUse& noted = *source->use;
    noted.items_read = std::max(noted.items_read, position + 1);
    if (std::this_thread::get_id() != noted.allowed_thread) noted.other_thread_read = true;
    return position;
  }
  Iterator& operator++() {
    ++position;
    return *this;
  }
  void operator++(int) { ++position; }
  bool operator==(std::default_sentinel_t /*end*/) const { return position == source->ends_at; }
};

Source::Iterator Source::begin() const { return {this, 0}; }

static_assert(std::ranges::input_range<Source> && !std::ranges::forward_range<Source>);

std::vector<int> read_first(std::size_t count, MapResults<int> results) {
  std::vector<int> values;
  for (const int value : results) {
    values.push_back(value);
    if (values.size() == count) break;
  }
  return values;
}

std::exception_ptr read_until_error(MapResults<int> results, std::vector<int>& values) {
  return thrown_by([&] {
    for (const int value : results) values.push_back(value);
  });
}

CONTRACT_SUITE(WindowedMapping, Executors);

TYPED_TEST(WindowedMapping, EndlessInputIsReadAsFarAsNeeded) {
  TypeParam pool(2);
  EXPECT_EQ(read_first(20'000, pool.map(add, std::views::iota(0), std::views::iota(0))).back(), 39'998);
  EXPECT_EQ(pool.submit(square, 2).result(), 4);
}

TYPED_TEST(WindowedMapping, ReadsAStream) {
  TypeParam pool(2);
  std::istringstream stream("0 1 2 3 4\n");
  EXPECT_EQ(read_all(pool.map(square, std::views::istream<int>(stream))), squares(5));
}

TYPED_TEST(WindowedMapping, OwnsAnRvalueInputAndReadsItOnTheReadingThreadAlone) {
  TypeParam pool(2);
  for (const int count : {0, 1, 30'000}) {
    SourceUse use;
    MapResults<int> results = pool.map(square, Source{.use = &use, .ends_at = count});
    EXPECT_EQ(read_all(std::move(results)), squares(count));
    EXPECT_FALSE(use.other_thread_read);
  }
}

TYPED_TEST(WindowedMapping, BufferSizeBoundsTheItemsReadAhead) {
  TypeParam pool(2);
  const std::vector<MapOptions> variants{
      {.buffer_size = 5}, {.chunk_size = 64, .buffer_size = 5}, {.buffer_size = 5, .ordered = false}};
  for (const MapOptions& options : variants) {
    SourceUse use;
    MapResults<int> results = pool.map(options, square, Source{.use = &use, .ends_at = 200});
    EXPECT_LE(use.items_read, 5);
    int consumed = 0;
    for ([[maybe_unused]] const int value : results) ASSERT_LE(use.items_read, ++consumed + 5);
    EXPECT_EQ(consumed, 200);
  }
}

TYPED_TEST(WindowedMapping, BufferSizeAlsoHoldsBackASizedInput) {
  TypeParam pool(2);
  MapResults<int> results = pool.map(MapOptions{.buffer_size = 1}, square, numbers(100));
  EXPECT_LE(pool.stats().submitted, 1U);
  EXPECT_EQ(read_all(std::move(results)), squares(100));
}

TYPED_TEST(WindowedMapping, InputErrorIsThrownAfterTheItemsBeforeIt) {
  TypeParam pool(2);
  SourceUse use;
  std::vector<int> values;
  const auto error = read_until_error(pool.map(square, Source{.use = &use, .throws_at = 7}), values);
  EXPECT_TRUE(holds<std::runtime_error>(error, "unreadable input"));
  EXPECT_EQ(values, squares(7));
}

TYPED_TEST(WindowedMapping, ShutdownIsThrownAfterTheItemsAlreadySubmitted) {
  SourceUse use;
  MapResults<int> results = TypeParam(2).map(MapOptions{.buffer_size = 4}, square, Source{.use = &use});
  const int submitted = use.items_read;
  std::vector<int> values;
  EXPECT_TRUE(holds<ShutdownError>(read_until_error(std::move(results), values)));
  EXPECT_EQ(values, squares(submitted));
}

}  // namespace
}  // namespace isopool::test
