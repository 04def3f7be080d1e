#include <algorithm>
#include <boost/serialization/string.hpp>
#include <boost/serialization/vector.hpp>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

// The encoding itself is tested, with random values of every type, in tests/unit.

enum class Wide : std::uint64_t { top = 0xFFFF'0000'0000'0001 };

struct Route {
  std::string name;
  std::vector<int> stops;
  bool operator==(const Route&) const = default;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & name & stops;
  }
};

using Nested = std::tuple<Wide, double, std::chrono::milliseconds, std::filesystem::path,
                          std::map<std::string, std::optional<std::variant<int, Route>>>>;

Nested echo_nested(const Nested& value) { return value; }
ISOPOOL_TASK(echo_nested);

std::string describe_converted(double number, const std::string& text, std::optional<std::int64_t> extra) {
  return std::to_string(number) + text + std::to_string(extra.value_or(0));
}
ISOPOOL_TASK(describe_converted);

std::string join_views(const char* text, std::string_view view, std::span<const int> values) {
  return text + std::string(view) + std::to_string(std::accumulate(values.begin(), values.end(), 0));
}
ISOPOOL_TASK(join_views);

bool is_null_text(const char* text) { return text == nullptr; }
ISOPOOL_TASK(is_null_text);

std::vector<int> reverse_in_place(std::vector<int>&& values) {
  std::reverse(values.begin(), values.end());
  return std::move(values);
}
ISOPOOL_TASK(reverse_in_place);

CONTRACT_SUITE(ArgumentTypes, Executors);

TYPED_TEST(ArgumentTypes, StandardAndUserTypesCrossInAnyNesting) {
  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  TypeParam pool(1);
  const Nested value{
      Wide::top,
      -0.25,
      1500ms,
      "/a dir/naïve.txt",
      {{"none", std::nullopt}, {std::string("nul\0byte", 8), 7}, {"route", Route{"north", {3, 1, 4}}}}};
  EXPECT_TRUE(pool.submit(echo_nested, value).result() == value);
}

TYPED_TEST(ArgumentTypes, ArgumentsConvertToTheParameterTypesAtSubmit) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  std::string text = " and ";
  const Future<std::string> future = pool.submit(describe_converted, 2, text.c_str(), 3);
  text.assign(text.size(), '#');
  busy.release();
  EXPECT_EQ(future.result(), "2.000000 and 3");
}

TYPED_TEST(ArgumentTypes, ViewsAreBackedByACopy) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  std::string text = "one two ";
  std::vector<int> values{1, 2, 3};
  const Future<std::string> future =
      pool.submit(join_views, text.c_str(), std::string_view(text).substr(0, 4), std::span(values));
  text.assign(text.size(), '#');
  values.assign(3, 0);
  busy.release();
  EXPECT_EQ(future.result(), "one two one 6");
}

TYPED_TEST(ArgumentTypes, NullTextStaysNullAndEmptyTextDoesNot) {
  TypeParam pool(1);
  for (const char* const text : {static_cast<const char*>(nullptr), ""}) {
    EXPECT_EQ(pool.submit(is_null_text, text).result(), text == nullptr);
  }
}

struct Polygon {
  virtual ~Polygon() = default;
  [[nodiscard]] virtual int sides() const { return 0; }
  void serialize(auto& /*archive*/, unsigned /*version*/) {}
};
struct Quadrangle : Polygon {
  [[nodiscard]] int sides() const override { return 4; }
};

CONTRACT_SUITE(IsolatedArguments, IsolatingExecutors);

TYPED_TEST(IsolatedArguments, AReferenceToMoreThanWouldArriveFailsItsItem) {
  TypeParam pool(1);
  const auto sides = [](const Polygon& polygon) { return polygon.sides(); };
  const Polygon plain;
  const Quadrangle derived;
  const std::vector<std::reference_wrapper<const Polygon>> polygons{derived, plain};
  EXPECT_THROW(pool.submit(sides, polygons[0]).result(), SerializationError);
  EXPECT_THROW(pool.submit(sides, broadcast(polygons[0])).result(), SerializationError);
  std::vector<bool> succeeded;
  for (const auto& outcome : pool.map(sides, polygons).outcomes()) succeeded.push_back(outcome.ok());
  EXPECT_EQ(succeeded, (std::vector{false, true}));
}

TYPED_TEST(ArgumentTypes, LargeValuesCrossBothWays) {
  TypeParam pool(2);
  const std::vector<int> values = numbers(2'000'000);
  EXPECT_TRUE(pool.submit(reverse_in_place, values).result() ==
              std::vector<int>(values.rbegin(), values.rend()));
}

}  // namespace
}  // namespace isopool::test
