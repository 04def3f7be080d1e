#include "schedule/chunk_sizer.hpp"

#include <gtest/gtest.h>

#include "map/batch_sizer.hpp"
#include "schedule/chunk_history.hpp"

namespace isopool::detail {
namespace {

using namespace std::chrono_literals;

/// Runs slices of items that cost that much each, until the size has settled.
void settle_on(ChunkSizer& sizer, std::chrono::nanoseconds cost) {
  for (int slice = 0; slice != 10; ++slice) sizer.observe(sizer.size(), sizer.size() * cost);
}

TEST(ChunkSizer, StartsWithOneItemAndGrowsAtMostFourfold) {
  ChunkSizer sizer(std::nullopt);
  EXPECT_EQ(sizer.size(), 1U);
  sizer.observe(1, 1ns);
  EXPECT_EQ(sizer.size(), 4U);
}

TEST(ChunkSizer, FitsTheTargetTimeWithinItsBounds) {
  ChunkSizer sizer(std::nullopt);
  settle_on(sizer, ChunkSizer::target / 50);
  EXPECT_EQ(sizer.size(), 50U);
  settle_on(sizer, 0ns);
  EXPECT_EQ(sizer.size(), ChunkSizer::largest_adaptive);
}

TEST(ChunkSizer, ShrinksAtOnce) {
  ChunkSizer sizer(std::nullopt);
  settle_on(sizer, 1ns);
  sizer.observe(3, 1s);
  EXPECT_EQ(sizer.size(), 1U);
}

TEST(ChunkSizer, SharesTheLastItemsAmongTheWorkers) {
  ChunkSizer sizer(std::nullopt);
  settle_on(sizer, ChunkSizer::target / 50);
  EXPECT_EQ(sizer.cut(80, 80, 4), 10U);
  EXPECT_EQ(sizer.cut(3, 3, 4), 1U);
  sizer.set_coming(1000);
  EXPECT_EQ(sizer.cut(80, 80, 4), 50U);
}

TEST(ChunkSizer, CutsNoSliceThatCostsLessThanHandingItOver) {
  ChunkSizer sizer(std::nullopt);
  settle_on(sizer, 1ns);
  EXPECT_EQ(sizer.cut(80, 80, 4), 80U);
}

TEST(ChunkHistory, KnowsTheLatestTasks) {
  ChunkHistory history;
  const TaskName one{nullptr, &typeid(int)};
  const TaskName other{nullptr, &typeid(char)};
  history.remember(one, 5);
  history.remember(one, 7);
  EXPECT_EQ(history.size_for(one), 7U);
  EXPECT_EQ(history.size_for(other), 1U);
}

TEST(BatchSizer, GivesEachWorkerOneItemThenGrowsAsFastAsTheInputIsRead) {
  BatchSizer sizer;
  sizer.observe(1, 1ns, ChunkSizer::largest_adaptive);
  EXPECT_EQ(sizer.next(3, 4), 1U);
  EXPECT_EQ(sizer.next(4, 4), ChunkSizer::largest_adaptive);
  sizer.observe(1, 1s, ChunkSizer::largest_adaptive);
  EXPECT_EQ(sizer.next(4, 4), 4U);
}

TEST(ChunkSizer, KeepsASizeThatWasAskedFor) {
  const ChunkSizer sizer(10);
  EXPECT_FALSE(sizer.adapts());
  EXPECT_EQ(sizer.cut(12, 12, 4), 10U);
  EXPECT_EQ(sizer.cut(2, 2, 4), 2U);
}

}  // namespace
}  // namespace isopool::detail
