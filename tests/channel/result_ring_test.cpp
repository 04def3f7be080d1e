#include "channel/result_ring.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <random>
#include <thread>
#include <vector>

namespace isopool::detail {
namespace {

using Outcome = ResultRingReader::Outcome;

// Of every magnitude up to the largest that travels inline.
std::vector<std::byte> random_bytes(std::mt19937_64& random) {
  std::vector<std::byte> bytes(random() % (1 + (inline_limit >> random() % 40)));
  const Word start = random();
  for (std::size_t i = 0; i != bytes.size(); ++i) bytes[i] = static_cast<std::byte>((start + i * i) >> 3);
  return bytes;
}

class ResultRing : public testing::TestWithParam<unsigned> {
 protected:
  Outcome read(Frame& frame) {
    static FrameBuffer buffer;
    if (const Outcome outcome = reader.next(frame); outcome != Outcome::empty) return outcome;
    return reader.refresh(buffer) ? reader.next(frame) : Outcome::damaged;
  }

  std::unique_ptr<ResultRingLayout> ring = std::make_unique<ResultRingLayout>();
  SharedWord consumed = 0;
  ResultRingReader reader{*ring, consumed};
  ResultRingWriter writer{*ring, consumed};
  std::mt19937_64 random{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Seeds, ResultRing, testing::Values(1U, 2U, 3U));

TEST_P(ResultRing, FramesOfAnySizeArriveIntactAndInOrderOverManyLaps) {
  constexpr Ticket frames = 1500;
  const std::jthread worker([this, same_random = random](const std::stop_token& stop) mutable {
    for (Ticket ticket = 0; ticket != frames; ++ticket) {
      const std::vector<std::byte> bytes = random_bytes(same_random);
      while (!writer.try_publish({FrameKind::value, ticket, bytes}) && !stop.stop_requested())
        std::this_thread::yield();
    }
  });
  for (Ticket ticket = 0; ticket != frames; ++ticket) {
    Frame frame;
    Outcome outcome{};
    while ((outcome = read(frame)) == Outcome::empty) std::this_thread::yield();
    ASSERT_EQ(outcome, Outcome::frame);
    ASSERT_EQ(frame.ticket, ticket);
    ASSERT_TRUE(std::ranges::equal(frame.bytes, random_bytes(random))) << ticket;
  }
  EXPECT_FALSE(reader.has_news());
}

TEST_P(ResultRing, AFlippedBitAnywhereInAFrameIsDamage) {
  std::array<Word, 9> content{};
  std::ranges::generate(content, std::ref(random));
  ASSERT_TRUE(writer.try_publish({FrameKind::value, random() >> 20, std::as_bytes(std::span(content))}));
  Frame frame;
  for (std::size_t bit = 0; bit != 64 * writer.unread_words(); ++bit) {
    ring->words[bit / 64] ^= Word{1} << bit % 64;
    ASSERT_EQ(read(frame), Outcome::damaged) << bit;
    ring->words[bit / 64] ^= Word{1} << bit % 64;
  }
  EXPECT_EQ(read(frame), Outcome::frame);
}

TEST_P(ResultRing, AnOverwrittenHeadIsDamage) {
  for (const Word garbage : {Word{0}, Word{3}, ~Word{0}, Word{random()}}) {
    ring->head = garbage;
    Frame frame;
    EXPECT_TRUE(reader.has_news());
    EXPECT_EQ(read(frame), Outcome::damaged);
  }
}

TEST_P(ResultRing, AFrameOfAnEarlierLapIsDamage) {
  Frame frame;
  const auto publish = [&](Word value) {
    return writer.try_publish({FrameKind::value, 0, std::as_bytes(std::span(&value, 1))});
  };
  for (std::size_t words = 0; words != ResultRingLayout::capacity; words += 2) {
    ASSERT_TRUE(publish(words));
    ASSERT_EQ(read(frame), Outcome::frame);
  }
  const Word earlier = ring->words[1];
  ASSERT_TRUE(publish(GetParam()));
  ring->words[1] = earlier;
  EXPECT_EQ(read(frame), Outcome::damaged);
}

TEST_P(ResultRing, CopyingWordsChecksAsAddingEachDoes) {
  Checksum copying;
  Checksum adding;
  for (std::size_t count = 0; count != 40; ++count) {
    std::vector<Word> words(count);
    std::vector<Word> copy(count);
    for (Word& word : words) adding.add(word = random());
    copying.copy_and_add(copy.data(), words.data(), count);
    ASSERT_EQ(copy, words);
    ASSERT_EQ(copying.head_at(0), adding.head_at(0)) << count;
  }
}

}  // namespace
}  // namespace isopool::detail
