#include <gtest/gtest.h>

#include <boost/serialization/string.hpp>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <forward_list>
#include <isopool/isopool.hpp>
#include <list>
#include <map>
#include <set>
#include <stdexcept>
#include <unordered_map>
#include <unordered_set>

#include "support/checks.hpp"
#include "unit/random_values.hpp"

namespace isopool::test {
namespace {

enum class Narrow : std::int8_t {};
enum class Broad : std::uint64_t {};
enum Unscoped : std::int64_t {};

struct Label {
  std::string text;
  std::int16_t weight = 0;

  static Label random(RandomValues& values) {
    return {values.make<std::string>(), values.make<std::int16_t>()};
  }
  bool operator==(const Label&) const = default;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & text & weight;
  }
};

// The worker makes the value afresh from its seed, so that faults on the two ways cannot cancel out.
template <class T>
struct CheckAndReturn {
  T operator()(std::uint64_t seed, T value) const {
    if (!identical(value, RandomValues(seed).make<T>())) throw std::runtime_error("the argument changed");
    return value;
  }
};

// Seeds are fixed. --gtest_shuffle with --gtest_repeat tries others.
std::uint64_t first_seed() {
  return GTEST_FLAG_GET(shuffle)
             ? 1'000ULL * static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed())
             : 0;
}

template <class... Parts>
void expect_random_values_cross() {
  using T = std::tuple<Parts...>;
  ProcessPoolExecutor pool(1);
  for (std::uint64_t seed = first_seed(); seed < first_seed() + 300; ++seed) {
    const Future<T> returned = pool.submit(CheckAndReturn<T>(), seed, RandomValues(seed).make<T>());
    ASSERT_FALSE(returned.exception())
        << "seed " << seed << ": " << unexpected_error(returned.exception()).message();
    ASSERT_TRUE(identical(returned.result(), RandomValues(seed).make<T>())) << "seed " << seed;
  }
}

TEST(RandomValuesCross, ArithmeticTypesAndEnums) {
  expect_random_values_cross<bool, char, std::int8_t, std::uint16_t, int, std::int64_t, std::uint64_t,
                             char32_t, float, double, long double, std::byte, Narrow, Broad, Unscoped>();
}

TEST(RandomValuesCross, StringsPathsAndTimes) {
  expect_random_values_cross<std::string, std::wstring, std::u8string, std::u16string, std::filesystem::path,
                             std::chrono::nanoseconds, std::chrono::duration<double>,
                             std::chrono::system_clock::time_point>();
}

TEST(RandomValuesCross, Sequences) {
  expect_random_values_cross<std::vector<bool>, std::vector<double>, std::vector<Broad>,
                             std::vector<std::string>, std::deque<std::int16_t>, std::list<int>,
                             std::forward_list<int>, std::array<std::string, 2>, std::array<char, 3>,
                             std::array<int, 0>>();
}

TEST(RandomValuesCross, SetsAndMaps) {
  expect_random_values_cross<std::set<int, std::greater<>>, std::multiset<char>, std::map<std::string, Broad>,
                             std::multimap<bool, int>, std::unordered_set<int>, std::unordered_multiset<char>,
                             std::unordered_map<int, std::string>, std::unordered_multimap<bool, int>>();
}

TEST(RandomValuesCross, Wrappers) {
  expect_random_values_cross<std::pair<char, double>, std::tuple<>, std::optional<std::optional<bool>>,
                             std::variant<std::monostate, int, int, std::string>,
                             std::unique_ptr<std::unique_ptr<Broad>>>();
}

TEST(RandomValuesCross, DeepNestingAroundAUserType) {
  using Leaf = std::variant<Label, std::vector<Label>, std::unique_ptr<Label>,
                            std::pair<Broad, std::filesystem::path>>;
  expect_random_values_cross<std::vector<std::optional<Leaf>>,
                             std::map<int, std::unique_ptr<std::vector<Label>>>, Label>();
}

}  // namespace
}  // namespace isopool::test
