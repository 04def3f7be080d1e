#include "schedule/backlog.hpp"

#include "parts/fakes.hpp"

namespace isopool::detail {
namespace {

Slice pop(Backlog& backlog) {
  const Slice slice = backlog.peek(1);
  backlog.pop(slice);
  return slice;
}

TEST(Backlog, HandsOutJobsInOrderAndMapsByTheChunk) {
  ChunkSizer fours(4);
  FakeJob map(6, &fours);
  FakeJob single;
  Backlog backlog;
  backlog.push(map);
  backlog.push(single);
  EXPECT_EQ(backlog.items(), 7U);
  EXPECT_EQ(pop(backlog), (Slice{&map, 0, 4}));
  EXPECT_EQ(pop(backlog), (Slice{&map, 4, 2}));
  EXPECT_EQ(pop(backlog), (Slice{&single, 0, 1}));
  EXPECT_EQ(backlog.items(), 0U);
}

TEST(Backlog, RemovingOneJobLeavesItsNeighboursInOrder) {
  std::array<FakeJob, 3> jobs{FakeJob(), FakeJob(), FakeJob()};
  Backlog backlog;
  for (FakeJob& job : jobs) backlog.push(job);
  EXPECT_EQ(backlog.remove_some_of(jobs[1], false), (Slice{&jobs[1], 0, 1}));
  EXPECT_EQ(backlog.remove_some_of(jobs[1], false), std::nullopt);
  EXPECT_EQ(pop(backlog).job, &jobs[0]);
  EXPECT_EQ(pop(backlog).job, &jobs[2]);
}

TEST(Backlog, ARetryIsRemovedOnlyOnRequest) {
  FakeJob job;
  Backlog backlog;
  backlog.push(job);
  Slice retry = pop(backlog);
  retry.has_begun = true;
  ASSERT_TRUE(backlog.give_back(retry));
  EXPECT_TRUE(backlog.find(job)->has_begun);
  EXPECT_EQ(backlog.remove_some(false), std::nullopt);
  EXPECT_EQ(backlog.remove_some(true), retry);
  EXPECT_EQ(backlog.items(), 0U);
}

}  // namespace
}  // namespace isopool::detail
