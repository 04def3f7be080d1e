#include <gtest/gtest.h>

#include <algorithm>
#include <boost/serialization/string.hpp>
#include <boost/serialization/unordered_map.hpp>
#include <boost/serialization/unordered_set.hpp>
#include <random>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "unit/round_trip.hpp"

namespace unordered {
namespace {

using isopool::test::encoded_and_loaded;

// Equal elements of a multiset can be told apart.
struct Tagged {
  int key = 0;
  int tag = 0;
  bool operator==(const Tagged&) const = default;
  void serialize(auto& archive, unsigned /*version*/) { archive & key & tag; }
};
struct ByKey {
  std::size_t operator()(const Tagged& value) const { return static_cast<std::size_t>(value.key); }
  bool operator()(const Tagged& a, const Tagged& b) const { return a.key == b.key; }
};

template <class Container>
struct InSerialize {
  void serialize(auto& archive, unsigned /*version*/) { archive & container; }
  Container container;
};

// Has a history of insertions, removals and changes of size.
template <class Container, class Make>
Container random_container(std::mt19937& engine, Make make) {
  const auto below = [&](unsigned bound) { return static_cast<unsigned>(engine() % bound); };
  Container container;
  if (below(4) == 0) container.max_load_factor(static_cast<float>(1 + below(8)));
  const unsigned keys = 1 + below(500);
  for (unsigned steps = below(2) == 0 ? below(30) : below(300); steps != 0; --steps) {
    container.insert(make(static_cast<int>(below(keys)), static_cast<int>(steps)));
    if (below(8) == 0) container.erase(container.begin());
    if (below(100) == 0) container.rehash(below(200));
  }
  if (below(4) == 0) container.max_load_factor(0.25F);
  return container;
}

template <class Container, class Make>
void expect_order_is_kept(Make make) {
  for (unsigned seed = 0; seed != 300; ++seed) {
    std::mt19937 engine(seed);
    const InSerialize<Container> sent{random_container<Container>(engine, make)};
    ASSERT_TRUE(std::ranges::equal(encoded_and_loaded(sent.container)->value, sent.container)) << seed;
    ASSERT_TRUE(std::ranges::equal(encoded_and_loaded(sent)->value.container, sent.container)) << seed;
  }
}

TEST(Unordered, SetsKeepTheirOrder) {
  expect_order_is_kept<std::unordered_set<int>>([](int key, int /*tag*/) { return key; });
  expect_order_is_kept<std::unordered_multiset<Tagged, ByKey, ByKey>>(
      [](int key, int tag) { return Tagged{key, tag}; });
}

TEST(Unordered, MapsKeepTheirOrder) {
  const auto make = [](int key, int tag) { return std::pair(std::to_string(key), tag); };
  expect_order_is_kept<std::unordered_map<std::string, int>>(make);
  expect_order_is_kept<std::unordered_multimap<std::string, int>>(make);
}

TEST(Unordered, TinyTableKeepsItsBuckets) {
  for (std::size_t buckets = 1; buckets != 12; ++buckets) {
    std::unordered_map<int, const int> sent{{1, 2}, {14, 3}, {6, 4}};
    sent.rehash(buckets);
    const auto copy = encoded_and_loaded(sent);
    EXPECT_EQ(copy->value.bucket_count(), sent.bucket_count());
    EXPECT_TRUE(std::ranges::equal(copy->value, sent));
  }
}

TEST(Unordered, GoesOnGrowingAsTheOriginalWould) {
  std::unordered_set<int> sent;
  for (int i = 0; i != 100; ++i) sent.insert(i * 7919);
  const auto copy = encoded_and_loaded(sent);
  for (int i = 0; i != 1000; ++i) {
    sent.insert(i);
    copy->value.insert(i);
  }
  EXPECT_TRUE(std::ranges::equal(copy->value, sent));
}

}  // namespace
}  // namespace unordered
