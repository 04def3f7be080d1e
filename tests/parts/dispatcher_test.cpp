#include "parts/channel_pool.hpp"

namespace isopool::detail {
namespace {

TEST(Dispatcher, ACallThatIsCancelledInTheQueueIsNeverOffered) {
  ChannelPool pool;
  FakeJob job;
  pool.submit(job);
  EXPECT_TRUE(pool.scheduler.interrupt(job, Interruption::cancel));
  EXPECT_FALSE(pool.workers[0].calls.peek());
}

TEST(Dispatcher, ATakenCallIsAskedToStopAndKilledThroughItsRunWord) {
  ChannelPool pool;
  FakeWorker& worker = pool.workers[1];
  FakeJob job;
  pool.submit(job);
  worker.take();
  EXPECT_FALSE(pool.scheduler.interrupt(job, Interruption::stop));
  EXPECT_EQ(worker.mailbox.stop_request_for(worker.ticket), StopRequest::stop);
  EXPECT_TRUE(pool.scheduler.interrupt(job, Interruption::kill));
  EXPECT_FALSE(worker.mailbox.try_enter(RunState(RunState::Phase::running, worker.ticket)));
  EXPECT_EQ(job.endings, ".");
  pool.kill(worker);
  EXPECT_EQ(job.endings, "c");
}

TEST(Dispatcher, AKillMissesACallThatHasFinished) {
  ChannelPool pool;
  FakeJob job;
  pool.submit(job);
  pool.workers[0].take();
  pool.workers[0].enter(RunState::Phase::completed);
  EXPECT_FALSE(pool.scheduler.interrupt(job, Interruption::kill));
  EXPECT_FALSE(pool.parts.supervisor.has_command());
}

TEST(Dispatcher, AKillReachesALongChunkBetweenAnyTwoItems) {
  constexpr ItemIndex items = 65536 + 10;
  ChunkSizer whole(items);
  ChannelPool pool;
  FakeJob map(items, &whole);
  pool.submit(map);
  pool.workers[0].take();
  pool.workers[0].enter(RunState::Phase::finished, 9);  // the low bits of the last item's number
  static_cast<void>(pool.scheduler.interrupt(map, Interruption::kill));
  EXPECT_TRUE(pool.parts.supervisor.has_command());
}

TEST(Dispatcher, ADeathBeforeTheClaimLeavesTheCallToAnotherWorker) {
  for (const bool has_begun_to_claim : {false, true}) {
    ChannelPool pool;
    FakeJob job;
    pool.submit(job);
    if (has_begun_to_claim) pool.workers[0].begin_claim();
    pool.kill(pool.workers[0]);
    pool.workers[1].take();
    pool.workers[1].finish(0, 5);
    pool.collect();
    EXPECT_EQ(job.endings, "s");
  }
}

TEST(Dispatcher, WakesASleeperOnlyForACallThatNoAwakeWorkerIsFreeFor) {
  ChannelPool pool;
  FakeJob first;
  FakeJob second;
  EXPECT_FALSE(pool.workers[0].doze([&] { pool.submit(first); }));
  EXPECT_TRUE(pool.workers[0].doze([&] { pool.submit(second); }));
}

TEST(Dispatcher, WakesAnotherWorkerIfTheAwakeOneTakesNothing) {
  ChannelPool pool;
  FakeJob job;
  EXPECT_TRUE(pool.workers[0].doze([&] {
    pool.submit(job);
    const Scheduler::Lock lock(pool.scheduler);
    pool.dispatcher.check_claims(pool.dispatcher.next_check());
  }));
}

TEST(Dispatcher, ACallThatWasTooLateToCancelIsNotCancelledWhenItComesBack) {
  FakeJob job;
  ChannelPool pool;
  pool.submit(job);
  pool.workers[0].take();
  EXPECT_FALSE(pool.scheduler.interrupt(job, Interruption::cancel));
  pool.workers[0].publish(FrameKind::returned, 0);
  pool.collect();
  EXPECT_EQ(job.endings, ".");
  EXPECT_TRUE(pool.workers[1].calls.peek());
}

TEST(Dispatcher, AnUrgentCallAndItsRetryGoBeforeThoseInTheQueue) {
  FakeJob running;
  FakeJob waiting;
  FakeJob urgent;
  ChannelPool pool;
  set_terms(urgent, {.retries = 1, .priority = 1});
  pool.submit(running);
  pool.submit(waiting);
  pool.workers[0].take();
  pool.submit(urgent);
  pool.workers[1].take();
  EXPECT_EQ(pool.workers[1].ticket, urgent.scheduling.ticket);
  EXPECT_EQ(running.scheduling.ticket, 0U);

  pool.workers[1].enter(RunState::Phase::running);
  pool.kill(pool.workers[1]);
  EXPECT_EQ(pool.workers[0].calls.peek().value().ticket, urgent.scheduling.ticket);
  EXPECT_GT(waiting.scheduling.ticket, urgent.scheduling.ticket);
}

}  // namespace
}  // namespace isopool::detail
