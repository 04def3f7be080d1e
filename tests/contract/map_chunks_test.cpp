// Within a chunk, items take a faster way than single tasks. Each test makes them leave it in the middle.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <ranges>
#include <stdexcept>
#include <string>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(MapChunks, Executors);

template <class Parameter, class Integer>
void expect_each_integer_arrives(auto& pool, Integer first, Integer end) {
  const auto input = std::views::iota(first, end);
  std::vector<Parameter> expected;
  for (const Integer value : input) expected.push_back(static_cast<Parameter>(value));
  const auto second = [](char /*tag*/, Parameter value, double /*scale*/) { return value; };
  const auto beside_shared = [](const std::string& /*name*/, Parameter value) { return value; };
  for (const MapOptions& options :
       {MapOptions{}, MapOptions{.chunk_size = 7}, MapOptions{.buffer_size = 100}}) {
    EXPECT_EQ(pool.map(options, [](Parameter value) { return value; }, input).to_vector(), expected);
    EXPECT_EQ(pool.map(options, second, broadcast('x'), input, broadcast(0.5)).to_vector(), expected);
    EXPECT_EQ(pool.map(options, beside_shared, broadcast(std::string("name")), input).to_vector(), expected);
  }
}

TYPED_TEST(MapChunks, RangeOfIntegersConvertsAsEachElementWould) {
  constexpr std::int64_t top = std::numeric_limits<std::int32_t>::max();
  TypeParam pool(2);
  expect_each_integer_arrives<std::int64_t>(pool, -1000, 1000);
  expect_each_integer_arrives<std::int32_t>(pool, top - 1000, top + 1000);
}

TYPED_TEST(MapChunks, ResultsOfAnySizeAndExceptionsStayWithTheirItems) {
  static constexpr auto text = [](int n) {
    if (n % 97 == 5) throw std::runtime_error(std::to_string(n));
    return std::string(static_cast<std::size_t>(n % 500 == 1 ? 100'000 : n % 40), static_cast<char>(n));
  };
  TypeParam pool(2);
  int n = 0;
  for (const auto& outcome :
       pool.map(MapOptions{.chunk_size = 700}, text, std::views::iota(0, 2000)).outcomes()) {
    ASSERT_TRUE(n % 97 == 5 ? holds<std::runtime_error>(outcome.exception(), std::to_string(n))
                            : outcome.value() == text(n))
        << n;
    ++n;
  }
  EXPECT_EQ(n, 2000);
}

TYPED_TEST(MapChunks, ChunkMayBeLongerThanAnyBuffer) {
  constexpr int items = 200'000;
  TypeParam pool(1);
  const auto results =
      pool.map(
              MapOptions{.chunk_size = items}, [](int n) { return n; }, std::views::iota(0, items))
          .to_vector();
  EXPECT_TRUE(std::ranges::equal(results, std::views::iota(0, items)));
}

TYPED_TEST(MapChunks, ResultsAreReadAndCountedWhileALaterItemOfTheirChunkWaits) {
  TypeParam pool(1);
  auto task = ScriptedSquare::create();
  task.waits_at_gate = 30;
  MapResults<int> results = pool.map(MapOptions{.chunk_size = 50}, task, numbers(50));
  auto item = results.begin();
  for (int n = 0; n != 30; ++n, ++item) EXPECT_EQ(*item, n * n);
  EXPECT_EQ(pool.stats().succeeded, 30U);
  task.gate.open();
  EXPECT_EQ(*item, 30 * 30);
}

TYPED_TEST(MapChunks, TimeoutInTheMiddleCostsOneItem) {
  TypeParam pool(1);
  auto task = ScriptedSquare::create();
  task.runs_until_stopped = 20;
  const MapOptions options{.task = {.timeout = 300ms}, .chunk_size = 50};
  const ItemErrors errors = errors_among_squares(pool.map(options, task, numbers(50)), 50);
  ASSERT_EQ(errors.size(), 1U);
  EXPECT_TRUE(holds<TaskTimeout>(errors.at(20)));
}

}  // namespace
}  // namespace isopool::test
