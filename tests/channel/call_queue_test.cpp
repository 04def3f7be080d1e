#include "channel/call_queue.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>
#include <vector>

namespace isopool::detail {
namespace {

constexpr std::size_t slot_count = CallQueueLayout::slot_count;

// Mostly records that fit a slot, some that need the ring, and a few that fill much of it.
std::vector<Word> record_for(Ticket ticket) {
  const Word noise = scramble(ticket) >> 20;
  std::vector<Word> record(7 + noise % (ticket % 997 == 0 ? 50'000 : ticket % 5 == 0 ? 100 : 1));
  for (std::size_t i = 0; i != record.size(); ++i) record[i] = noise + i;
  return record;
}

class CallQueueRace : public testing::TestWithParam<unsigned> {};
INSTANTIATE_TEST_SUITE_P(Seeds, CallQueueRace, testing::Values(1U, 2U, 3U));

TEST_P(CallQueueRace, EachCallIsCancelledOrTakenOnceAndIntactByTheWorkerOnRecord) {
  constexpr Ticket calls = 5 * slot_count;
  constexpr int workers = 3;
  CallQueueWriter queue;
  std::vector<std::vector<Ticket>> taken(workers);
  std::vector<Claim> claims(calls, Claim::pending);
  {
    std::vector<std::jthread> threads;
    threads.reserve(workers);
    for (std::size_t index = 0; index != workers; ++index) {
      threads.emplace_back([&, index](const std::stop_token& stop) {
        CallQueueReader reader(queue.file(), static_cast<int>(index));
        for (std::vector<Word> record; !stop.stop_requested();) {
          const auto offer = reader.peek();
          if (!offer) std::this_thread::yield();
          if (!offer || !reader.take(record)) continue;
          EXPECT_EQ(record, record_for(offer->ticket));
          taken[index].push_back(offer->ticket);
        }
      });
    }
    const auto free_oldest = [&] {
      while ((claims[queue.oldest()] = queue.inspect(queue.oldest())) == Claim::pending)
        std::this_thread::yield();
      queue.pop();
    };
    std::mt19937 random(GetParam());
    for (Ticket ticket = 0; ticket != calls; ++ticket) {
      const std::vector<Word> record = record_for(ticket);
      while (!queue.has_room_for(record.size())) free_oldest();
      ASSERT_EQ(queue.push(record), ticket);
      queue.commit(false);
      if (random() % 4 == 0) static_cast<void>(queue.cancel(std::max(queue.oldest(), ticket - ticket % 3)));
    }
    while (queue.oldest() != calls) free_oldest();
  }

  std::vector<Claim> takers(calls, Claim::cancelled);
  for (std::size_t index = 0; index != workers; ++index) {
    EXPECT_TRUE(std::ranges::is_sorted(taken[index]));
    for (const Ticket ticket : taken[index]) {
      EXPECT_EQ(std::exchange(takers[ticket], static_cast<Claim>(index)), Claim::cancelled) << ticket;
    }
  }
  EXPECT_EQ(claims, takers);
}

class CallQueue : public testing::Test {
 protected:
  void post() {
    queue.push(std::array<Word, 1>{queue.tail()});
    queue.commit(false);
  }

  CallQueueWriter queue;
  CallQueueReader reader{queue.file(), 7};
  std::vector<Word> record;
};

TEST_F(CallQueue, ACallIsInvisibleUntilItIsCommitted) {
  queue.push(std::array<Word, 1>{});
  EXPECT_FALSE(reader.peek());
  queue.commit(false);
  EXPECT_TRUE(reader.peek());
}

TEST_F(CallQueue, CancellingBetweenALookAndATakeWins) {
  post();
  ASSERT_TRUE(reader.peek());
  EXPECT_EQ(queue.cancel(0), Claim::cancelled);
  EXPECT_FALSE(reader.take(record));
  EXPECT_FALSE(reader.peek());
}

TEST_F(CallQueue, AWorkerThatWasOvertakenTakesNothingFromTheReusedSlot) {
  post();
  ASSERT_TRUE(reader.peek());
  for (Ticket ticket = 0; ticket != slot_count; ++ticket) {
    ASSERT_EQ(queue.cancel(ticket), Claim::cancelled);
    queue.pop();
    post();
  }
  EXPECT_FALSE(reader.take(record));
  const auto offer = reader.peek();
  ASSERT_TRUE(offer);
  EXPECT_EQ(offer->ticket, slot_count);
  EXPECT_FALSE(offer->is_damaged);
}

TEST_F(CallQueue, AnOverwrittenClaimIsNoticedOnBothSidesAndCanNeverBeTaken) {
  const CallQueuePages pages(queue.file());
  for (const Word garbage : {Word{0}, Word{1}, Word{2}, ~Word{0}, reinterpret_cast<Word>(&pages)}) {
    const Ticket ticket = queue.tail();
    post();
    pages.worker_part().claims[ticket] = garbage;
    const auto offer = reader.peek();
    ASSERT_TRUE(offer);
    EXPECT_TRUE(offer->is_damaged);
    EXPECT_EQ(queue.inspect(ticket), Claim::damaged);
    EXPECT_FALSE(reader.take(record));
    EXPECT_FALSE(reader.peek());
  }
}

}  // namespace
}  // namespace isopool::detail
