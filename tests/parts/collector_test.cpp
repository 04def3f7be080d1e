#include "isopool/errors.hpp"
#include "parts/channel_pool.hpp"

namespace isopool::detail {
namespace {

TEST(Collector, SettlesARunOfItemsAtOnce) {
  ChunkSizer threes(3);
  ChannelPool pool;
  FakeJob map(3, &threes);
  pool.submit(map);
  pool.workers[0].take();
  EXPECT_FALSE(pool.collect());
  for (const int item : {0, 1, 2}) pool.workers[0].finish(static_cast<ItemIndex>(item), item * 10);
  EXPECT_TRUE(pool.collect());
  EXPECT_EQ(map.values, (std::vector{0, 10, 20}));
  EXPECT_EQ(map.publications, 1);
}

TEST(Collector, ADeathInAChunkCostsOneItemAndPostsTheRestAgain) {
  ChunkSizer fours(4);
  ChannelPool pool;
  FakeJob map(4, &fours);
  pool.submit(map);
  pool.workers[0].take();
  pool.workers[0].finish(0, 1);
  pool.workers[0].enter(RunState::Phase::running, 1);
  pool.kill(pool.workers[0]);
  EXPECT_EQ(map.endings, "sf..");
  EXPECT_TRUE(test::holds<WorkerCrashed>(map.errors[1], "task fake crashed"));

  pool.workers[1].take();
  pool.workers[1].finish(0, 3);
  pool.workers[1].finish(1, 4);
  pool.collect();
  EXPECT_EQ(map.values, (std::vector{1, 0, 3, 4}));
}

TEST(Collector, BlamesTheFirstUnpublishedItemOfAChunkWhoseRunWordStayed) {
  ChunkSizer fives(5);
  ChannelPool pool;
  FakeJob map(5, &fives);
  pool.submit(map);
  pool.workers[0].take();
  pool.workers[0].enter(RunState::Phase::running, 0);
  for (const int value : {1, 2, 3}) pool.workers[0].publish(FrameKind::value, value);
  pool.kill(pool.workers[0]);
  EXPECT_EQ(map.endings, "sssf.");
  EXPECT_EQ(map.values, (std::vector{1, 2, 3, 0, 0}));
}

TEST(Wakeup, LooksOnceMoreAfterAskingForAWakeUpOnlyIfAChunkIsOpen) {
  ChunkSizer twos(2);
  ChannelPool pool;
  FakeJob single;
  FakeJob map(2, &twos);
  const auto looks_again = [&] {
    const Scheduler::Lock lock(pool.scheduler);
    pool.wakeup.begin_round();
    EXPECT_EQ(pool.wakeup.end_round(Wakeup::Pace::sleep), never);
    const Deadline look = pool.wakeup.second_look();
    EXPECT_FALSE(pool.wakeup.look_again(look));
    EXPECT_EQ(pool.wakeup.second_look(), never);
    return look != never;
  };
  pool.submit(single);
  EXPECT_FALSE(looks_again());
  pool.submit(map);
  EXPECT_TRUE(looks_again());
}

TEST(Wakeup, TheRoundAfterARestWakesAWorkerThatHasMissedACall) {
  ChannelPool pool;
  FakeJob job;
  {
    const Scheduler::Lock lock(pool.scheduler);
    pool.wakeup.begin_round();
    static_cast<void>(pool.wakeup.end_round(Wakeup::Pace::rest));
  }
  pool.submit(job);  // both workers seem to be awake
  bool is_second_woken = false;
  const bool is_first_woken = pool.workers[0].doze([&] {
    is_second_woken = pool.workers[1].doze([&] {
      const Scheduler::Lock lock(pool.scheduler);
      pool.wakeup.begin_round();
    });
  });
  EXPECT_NE(is_first_woken, is_second_woken);
}

TEST(Collector, LooksAtNoSleeperUntilThatWakesItself) {
  ChannelPool pool;
  pool.workers[0].doze([&] {
    pool.collect();
    EXPECT_EQ(pool.active_workers(), 1U);
  });
  EXPECT_EQ(pool.active_workers(), 2U);
}

TEST(Collector, KillsAWorkerWhoseFrameMakesNoSense) {
  const std::vector<void (*)(FakeWorker&)> nonsense{
      [](FakeWorker& worker) { worker.publish(FrameKind::timing, SliceCost{1, 1}); },  // of no map
      [](FakeWorker& worker) { worker.publish(FrameKind::started, char{}); },
      [](FakeWorker& worker) { worker.publish(FrameKind::started, ItemMark{Clock::time_point::min()}); },
      [](FakeWorker& worker) { worker.publish(FrameKind::ready, char{}); },
      [](FakeWorker& worker) { worker.publish(FrameKind{99}, 0); },
      [](FakeWorker& worker) { ++worker.ticket, worker.publish(FrameKind::value, 0); },
  };
  for (const auto publish : nonsense) {
    ChannelPool pool;
    FakeJob job;
    pool.submit(job);
    pool.workers[0].take();
    publish(pool.workers[0]);
    pool.collect();
    EXPECT_EQ(pool.workers[0].process.kill_reason, KillReason::damaged);
    EXPECT_EQ(job.endings, ".");
  }
}

TEST(Collector, TakesNoResultFromAWorkerThatDoesNotOwnTheCall) {
  ChannelPool pool;
  FakeJob job;
  pool.submit(job);
  pool.workers[0].take();
  pool.workers[0].publish(FrameKind::started, ItemMark{pool.now});
  pool.workers[1].publish(FrameKind::value, 5);
  pool.collect();
  EXPECT_EQ(job.endings, ".");
  EXPECT_EQ(pool.workers[1].process.kill_reason, KillReason::damaged);
}

TEST(Collector, FailsAResultInMemoryThatTheWorkerDoesNotHold) {
  ChannelPool pool;
  FakeJob job;
  pool.submit(job);
  pool.workers[0].take();
  pool.workers[0].publish(FrameKind::value_record, std::array<Word, 4>{0, 4096, 4, 0});
  pool.collect();
  EXPECT_TRUE(test::holds<SerializationError>(job.errors[0], "does not hold"));
}

TEST(Collector, RefusesRequestsForWhatDoesNotExist) {
  ChannelPool pool;
  WorkerMailbox& mailbox = pool.workers[0].mailbox;
  for (const auto kind : {Request::Kind::hold_array, Request::Kind::identify_task}) {
    mailbox.ask({kind, {UINT64_MAX, UINT64_MAX}});
    pool.collect();
    EXPECT_EQ(mailbox.await_answer().error, ENOENT);
  }
  for (const std::uint64_t size : {std::uint64_t{0}, UINT64_MAX}) {
    EXPECT_THROW(static_cast<void>(pool.heap->allocate(size, Use::scratch)), std::system_error);
  }
}

}  // namespace
}  // namespace isopool::detail
