// What the program makes of a sandboxed worker's bytes, and which bytes it sends there.
#include <bitset>
#include <deque>
#include <filesystem>
#include <limits>
#include <list>
#include <map>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "heap/heap.hpp"
#include "isopool/host_function.hpp"
#include "parts/sandboxed_bytes.hpp"

namespace isopool::detail {
namespace {

struct Hollow {};
struct Marked {
  int number;
  bool flag;
};
struct RawMarked {
  int number;
  std::uint8_t flag;
};
struct Chain {
  std::unique_ptr<Chain> next;
};
struct WideFlag {
  bool flag : 8;
};
struct Gappy {
  char tag;
  long double number;
  unsigned bits : 3;
  std::array<Marked, 2> marks;
  Hollow hollow;
};

TEST(SandboxedValues, ACountIsChargedBeforeAnythingIsAllocated) {
  for (const std::size_t count : {std::size_t{5} << 20, std::size_t{1} << 61, SIZE_MAX}) {
    EXPECT_TRUE(is_refused<std::vector<std::string>>(sent(count), "result_limit of 4194304"));
    EXPECT_TRUE(is_refused<std::vector<std::tuple<>>>(sent(count), "result_limit"));
    EXPECT_TRUE(is_refused<std::list<Hollow>>(sent(count), "result_limit"));
    EXPECT_TRUE(is_refused<std::deque<Hollow>>(sent(count), "result_limit"));
  }
}

TEST(SandboxedValues, WhatDefaultValuesTakeIsChargedToo) {
  struct Roomy {
    std::vector<char> bytes = std::vector<char>(4096);
  };
  EXPECT_TRUE(
      is_refused<std::vector<Roomy>>(sent(std::vector<Roomy>(100, Roomy{{}})), "result_limit", 50'000));
}

TEST(SandboxedValues, APriorityQueueMustBeAHeap) {
  const std::vector numbers{1, 2, 9};
  const std::priority_queue<int, std::vector<int>, std::greater<>> lowest_first(numbers.begin(),
                                                                                numbers.end());
  EXPECT_TRUE(is_refused<std::priority_queue<int>>(sent(lowest_first), "out of order"));
  EXPECT_EQ(received<std::priority_queue<int>>(sent(std::priority_queue<int>(numbers.begin(), numbers.end())))
                .top(),
            9);
}

TEST(SandboxedValues, WhatElementsOwnIsChargedToo) {
  const auto fits_only_in_more = []<class T>(const T& value) {
    const Payload payload = sent(value);
    EXPECT_LT(payload.size(), 50'000U);
    EXPECT_TRUE(is_refused<T>(payload, "result_limit", 50'000));
    EXPECT_EQ(sent(received<T>(payload)).size(), payload.size());
  };
  fits_only_in_more(std::list<Hollow>(2000));
  fits_only_in_more(std::vector<std::deque<Hollow>>(100));
  std::multimap<char, char> nodes;
  std::vector<std::unique_ptr<char>> pointers;
  std::filesystem::path path;
  for (int i = 0; i != 2000; ++i) {
    nodes.emplace('a', 'b');
    pointers.push_back(std::make_unique<char>());
    path /= "a";
  }
  fits_only_in_more(nodes);
  fits_only_in_more(pointers);
  fits_only_in_more(path);
}

TEST(SandboxedValues, APayloadOverTheLimitIsNotRead) {
  const std::string text(100'000, 'x');
  EXPECT_EQ(received<std::string>(sent(text), 100'100), text);
  EXPECT_TRUE(is_refused<int>(sent(text), "result_limit", 100'000));
}

/// The bytes of an unordered set, after the depth that they begin with.
Payload sent_table(const std::vector<std::size_t>& keys, float load_factor, std::size_t buckets) {
  return sent(std::tuple(std::size_t{0}, keys, load_factor, buckets));
}

TEST(SandboxedValues, BucketsAndCollisionsAreCharged) {
  using Table = std::unordered_set<std::size_t>;
  EXPECT_TRUE(is_refused<Table>(sent_table({}, 1, std::size_t{1} << 30), "result_limit"));

  const std::size_t buckets = Table(5000).bucket_count();
  std::vector<std::size_t> spread;
  std::vector<std::size_t> colliding;
  for (std::size_t i = 0; i != 5000; ++i) spread.push_back(i), colliding.push_back(i * buckets);
  EXPECT_EQ(received<Table>(sent_table(spread, 1, buckets)).size(), 5000U);
  EXPECT_TRUE(is_refused<Table>(sent_table(colliding, 1, buckets), "result_limit"));
  EXPECT_TRUE(is_refused<Table>(sent_table(spread, 1, 0), "result_limit"));
}

TEST(SandboxedValues, ALoadFactorIsKeptWithinBounds) {
  using Table = std::unordered_set<std::size_t>;
  for (const float factor : {0.0F, -1.0F, 1e-30F, std::numeric_limits<float>::quiet_NaN()})
    EXPECT_EQ(received<Table>(sent_table({1}, factor, 13)).max_load_factor(), 0.125F);
  EXPECT_EQ(received<Table>(sent_table({1}, 2, 13)).max_load_factor(), 2);
}

#ifndef _LIBCPP_VERSION  // there, each insertion does walk past all of them
TEST(SandboxedValues, EqualKeysAreNoCollisions) {
  std::unordered_multimap<int, int> table;
  for (int i = 0; i != 10'000; ++i) table.emplace(i % 2, i);
  EXPECT_EQ(received<decltype(table)>(sent(table)).count(1), 5000U);
}
#endif

TEST(SandboxedValues, DepthIsLimitedWhateverTheWorkerSaysOfIt) {
  const auto chain_of = [](int depth) {
    Writer writer;
    writer.write(std::size_t{1} << 40);
    for (int level = 1; level <= depth; ++level) writer.write(level != depth);
    return writer.finish();
  };
  EXPECT_TRUE(received<Chain>(chain_of(256)).next);
  EXPECT_TRUE(is_refused<Chain>(chain_of(257), "at most 256"));
}

TEST(SandboxedValues, ABoolIsFalseOrTrueWhereverItLies) {
  enum class Switch : bool { off, on };
  const std::uint8_t bad = 7;
  EXPECT_TRUE(is_refused<bool>(sent(bad), "bool"));
  EXPECT_TRUE(is_refused<Switch>(sent(bad), "bool"));
  EXPECT_TRUE(is_refused<std::optional<Hollow>>(sent(bad), "bool"));
  EXPECT_TRUE(is_refused<std::vector<bool>>(sent(std::vector{bad}), "bool"));
  EXPECT_TRUE((is_refused<std::array<Marked, 2>>(sent(std::array<RawMarked, 2>{{{}, {1, bad}}}), "bool")));
  EXPECT_TRUE(is_refused<std::vector<Marked>>(sent(std::vector<RawMarked>{{}, {1, bad}}), "bool"));
  EXPECT_TRUE(received<std::vector<Marked>>(sent(std::vector<RawMarked>{{7, 1}})).at(0).flag);
  EXPECT_EQ(std::bit_cast<std::uint8_t>(received<WideFlag>(sent(bad))), 1);
}

TEST(SandboxedValues, OtherPoolsLetAnUnsetBoolPass) {
  EXPECT_EQ(received<Marked>(sent(RawMarked{5, 7}), 0).number, 5);
}

TEST(SandboxedValues, AnIndexOrABitPastTheEndIsRefused) {
  EXPECT_TRUE((is_refused<std::variant<int, bool>>(sent(std::size_t{2}), "index")));
  EXPECT_TRUE(is_refused<std::bitset<5>>(sent(std::uint64_t{32}), "bitset"));
  EXPECT_TRUE(received<std::bitset<5>>(sent(std::uint64_t{31})).all());
}

TEST(SandboxedValues, ALargePayloadIsCopiedBeforeItIsRead) {
  const Payload payload = sent(std::string(100'000, 'x'));
  PayloadReader reader(payload, usual_limit);
  std::fill_n(payload.extent()->map(true), payload.size(), std::byte{0});
  EXPECT_EQ(load<std::string>(*reader), std::string(100'000, 'x'));
}

TEST(SandboxedValues, ADeliveredArrayNeverChanges) {
  const SharedArray<int> theirs(3);
  theirs[2] = 5;
  const auto ours = received<SharedArray<const int>>(sent(theirs));
  theirs[2] = 6;
  EXPECT_EQ(ours.at(2), 5);
}

TEST(SandboxedValues, EachArrayIsChargedOnceAndAtLeastAMebibyte) {
  using Arrays = std::vector<SharedArray<char>>;
  const Arrays same = received<Arrays>(sent(Arrays(100, SharedArray<char>(1))));
  EXPECT_EQ(same.front().data(), same.back().data());
  Arrays distinct;
  for (int i = 0; i != 4; ++i) distinct.emplace_back(1);
  EXPECT_TRUE(is_refused<Arrays>(sent(distinct), "result_limit"));
}

TEST(SandboxedValues, AnArrayMustBeOneAndHoldValidElements) {
  const auto naming = [](std::size_t count, std::uint32_t index, Use use) {
    const std::shared_ptr<Extent> extent = Heap::current()->allocate(1, use);
    *extent->map(true) = std::byte{7};
    return Payload(sent(std::tuple(std::size_t{0}, count, index)).bytes(), {{extent}});
  };
  EXPECT_EQ(received<SharedArray<char>>(naming(1, 0, Use::array)).at(0), 7);
  EXPECT_TRUE(is_refused<SharedArray<bool>>(naming(1, 0, Use::array), "bool"));
  EXPECT_TRUE(is_refused<SharedArray<char>>(naming(1, 0, Use::scratch), "something else"));
  EXPECT_TRUE(is_refused<SharedArray<char>>(naming(1, 1, Use::array), "more was deserialized"));
  EXPECT_TRUE(
      is_refused<SharedArray<int>>(naming(std::size_t{1} << 62, 0, Use::array), "more was deserialized"));
}

TEST(SandboxedValues, TheReaderItselfOpensNoArchiveAndNoDescriptor) {
  const Payload payload = sent(std::tuple(std::size_t{0}, true, 0U));
  EXPECT_TRUE(is_refused<FileDescriptor>(payload, "cannot send a FileDescriptor"));
  EXPECT_THROW((*PayloadReader(payload, usual_limit)).archive(), SerializationError);
}

TEST(SandboxedValues, ASpanForAHostFunctionHasItsSizeAndValidBools) {
  using Stubs = HostStubs<void, std::span<const bool, 2>>;
  int calls = 0;
  const std::shared_ptr<void> body = Stubs::make_body([&](auto /*flags*/) { ++calls; });
  const auto call_with = [&](const std::vector<std::uint8_t>& bytes) {
    ItemStream::Step step{};
    Stubs::serve(body.get(), *PayloadReader(sent(bytes), usual_limit), nullptr, step);
  };
  call_with({0, 1});
  EXPECT_THROW(call_with({1}), SerializationError);
  EXPECT_THROW(call_with({0, 7}), SerializationError);
  EXPECT_EQ(calls, 1);
}

/// Saves equal values that lie in memory which had other contents before.
std::vector<std::byte> gappy_bytes(int old_contents, Audience audience) {
  std::vector<Gappy> values(2);
  for (Gappy& value : values) {
    std::memset(static_cast<void*>(&value), old_contents, sizeof value);
    value.tag = 'a';
    value.number = 1.5;
    value.bits = 5;
    for (Marked& mark : value.marks) mark.number = 3, mark.flag = true;
  }
  Writer writer;
  writer.audience = audience;
  save(writer, values);
  save(writer, values[0]);
  Reader reader(writer.bytes());
  const Gappy loaded = load<std::vector<Gappy>>(reader).at(1);
  EXPECT_TRUE(loaded.tag == 'a' && loaded.number == 1.5 && loaded.bits == 5 && loaded.marks[1].flag);
  return {writer.bytes().begin(), writer.bytes().end()};
}

TEST(SandboxedValues, PaddingShowsNothingOfTheProgramsMemory) {
  EXPECT_EQ(gappy_bytes(0xff, Audience::sandbox), gappy_bytes(0, Audience::sandbox));
  EXPECT_EQ(gappy_bytes(0xff, Audience::unknown), gappy_bytes(0, Audience::unknown));
  EXPECT_NE(gappy_bytes(0xff, Audience::trusted), gappy_bytes(0, Audience::trusted));
}

TEST(SandboxedValues, ASmallPayloadEndsInZeroes) {
  Writer writer;
  writer.write(~std::uint64_t{0});
  writer.clear();
  writer.write('a');
  Payload payload;
  writer.finish_into(payload);
  EXPECT_EQ(*payload.small(), Payload::Small{std::byte{'a'}});
}

}  // namespace
}  // namespace isopool::detail
