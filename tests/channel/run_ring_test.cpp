#include "channel/run_ring.hpp"

#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <vector>

namespace isopool::detail {
namespace {

class RunRing : public testing::Test {
 protected:
  using Values = std::vector<std::vector<std::byte>>;

  RunRing() { watch(); }

  void watch() { writer.run().attention.watch({&state, {&quiet, &event}, {&pointer, &pointer, &pointer}}); }
  void begin(std::uint32_t result_size, std::size_t items) {
    ASSERT_TRUE(reader.begin(0, writer.try_begin(result_size, false, items).value()));
  }
  bool add(Word value) {
    return ResultRun::Cursor(writer.run()).try_add<sizeof value>(&value, [] {});
  }
  /// Returns nothing if the run is damaged.
  std::optional<Values> read() {
    static RunReader::Buffer buffer;
    if (!reader.refresh(reader.mark(), buffer)) return std::nullopt;
    Values values;
    while (const std::optional results = reader.next()) {
      for (std::uint32_t i = 0; i != results->row.count; ++i)
        values.emplace_back(results->row[i].begin(), results->row[i].end());
    }
    return reader.is_exhausted() ? std::optional(values) : std::nullopt;
  }

  std::unique_ptr<RunRingLayout> ring = std::make_unique<RunRingLayout>();
  SharedWord consumed = 0;
  RunWriter writer{*ring, consumed};
  RunReader reader{*ring, consumed};
  std::uint32_t quiet = 0;
  std::uint32_t event = 0;
  SharedWord state = 0;
  std::uintptr_t pointer = 0;
};

TEST_F(RunRing, ResultsOfAnySizeArriveIntactOverManyLaps) {
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  for (int run = 0; run != 100; ++run) {
    begin(RunStart::any_size, random() % 200);
    Values sent;
    for (;;) {
      const std::vector value(random() % 3 == 0 ? 8 : random() % 900, static_cast<std::byte>(random()));
      if (!writer.has_room_for(value)) break;
      writer.add(sent.emplace_back(value), 0);
    }
    ASSERT_EQ(read(), sent);
    ASSERT_EQ(writer.end(), sent.size());
    reader.end();
  }
}

TEST_F(RunRing, AFallOfTheFirstPointerIsNotHiddenByARiseOfAnother) {
  constexpr std::uintptr_t start = std::uintptr_t{1} << 40;
  std::uintptr_t falling = start;
  std::uintptr_t rising = start;
  Attention attention;
  attention.watch({&state, {&quiet, &event}, {&falling, &pointer, &rising}});
  for (std::uintptr_t bytes = 1; bytes != 10'000; ++bytes) {
    falling = start - bytes;
    rising = start + bytes;
    ASSERT_TRUE(attention.is_wanted(attention.look())) << bytes;
  }
}

TEST_F(RunRing, ARunEndsAtItsLastItemOrAtAnEvent) {
  begin(sizeof(Word), 2);
  EXPECT_TRUE(add(1));
  ++event;
  EXPECT_FALSE(add(2));
  --event;
  pointer = std::uintptr_t{1} << 40;
  EXPECT_FALSE(add(2));
  pointer = 0;
  EXPECT_TRUE(add(2));
  EXPECT_FALSE(add(3));
  EXPECT_EQ(read().value().size(), 2U);
  EXPECT_EQ(writer.end(), 2U);
}

TEST_F(RunRing, AWriterNeverOverwritesWhatIsUnread) {
  std::size_t words = 0;
  for (; writer.try_begin(sizeof(Word), false, SIZE_MAX); words += writer.end()) {
    while (add(1)) {
    }
  }
  EXPECT_EQ(words, ResultRun::capacity);
}

TEST_F(RunRing, AFlippedBitInAResultOrTheMarkIsDamage) {
  for (unsigned bit = 0; bit != 4 * 64; ++bit) {
    consumed = 0;
    std::construct_at(&writer, *ring, consumed);
    std::construct_at(&reader, *ring, consumed);
    watch();
    begin(sizeof(Word), 3);
    ASSERT_TRUE(add(5) && add(0) && add(7));
    const Word flip = Word{1} << bit % 64;
    bit < 3 * 64 ? ring->words[bit / 64] ^= flip : ring->mark ^= flip;
    ASSERT_EQ(read(), std::nullopt) << bit;
  }
}

TEST_F(RunRing, AFlippedBitInTheMarkOfEmptyResultsIsDamage) {
  for (unsigned bit = 0; bit != 64; ++bit) {
    consumed = 0;
    std::construct_at(&reader, *ring, consumed);
    std::construct_at(&writer, *ring, consumed);
    watch();
    begin(0, 3);
    ASSERT_TRUE(ResultRun::Cursor(writer.run()).try_add<0>(nullptr, [] {}));
    ring->mark ^= Word{1} << bit;
    ASSERT_EQ(read(), std::nullopt) << bit;
  }
}

TEST_F(RunRing, AStartThatMakesNoSenseIsRefused) {
  EXPECT_FALSE(reader.begin(0, {.position = ResultRun::capacity - 1}));
  EXPECT_FALSE(reader.begin(0, {.position = 2 * ResultRun::capacity}));
  EXPECT_FALSE(reader.begin(0, {.result_size = ResultRun::largest_fixed_size + 1}));
  EXPECT_TRUE(reader.begin(0, {}));
  EXPECT_FALSE(reader.begin(0, {})) << "the first has not ended";
}

}  // namespace
}  // namespace isopool::detail
