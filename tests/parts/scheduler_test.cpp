#include <deque>
#include <random>
#include <set>
#include <tuple>

#include "isopool/errors.hpp"
#include "parts/fakes.hpp"

namespace isopool::detail {
namespace {

TEST(Scheduler, CountsAJobThroughItsLifeAndReleasesItOnce) {
  FakePool pool;
  FakeJob job;
  pool.submit(job);
  EXPECT_EQ(pool.served.size(), 1U);
  EXPECT_EQ(pool.scheduler.stats(), (PoolStats{.submitted = 1, .pending = 1}));
  EXPECT_FALSE(pool.scheduler.is_running(job));

  const Slice slice = pool.take();
  pool.running = 1;
  EXPECT_EQ(pool.scheduler.stats(), (PoolStats{.submitted = 1, .running = 1}));
  EXPECT_TRUE(pool.scheduler.is_running(job));

  pool.running = 0;
  pool.settle(slice, Status::succeeded);
  EXPECT_EQ(pool.scheduler.stats(), (PoolStats{.submitted = 1, .succeeded = 1}));
  EXPECT_EQ(job.releases, 1);
}

TEST(Scheduler, ReleasesAJobOnlyAfterTheLock) {
  FakePool pool;
  FakeJob job;
  pool.submit(job);
  const Slice slice = pool.take();
  {
    const Scheduler::Lock lock(pool.scheduler);
    pool.scheduler.settle(slice, Status::succeeded);
    {
      const Scheduler::Unlock unlock(pool.scheduler);
      static_cast<void>(pool.scheduler.stats());  // another holder of the lock
    }
    EXPECT_EQ(job.releases, 0);
  }
  EXPECT_EQ(job.releases, 1);
}

TEST(Scheduler, CancelsAWaitingJobWithoutTheRunner) {
  FakePool pool;
  FakeJob job;
  pool.submit(job);
  EXPECT_TRUE(pool.scheduler.interrupt(job, Interruption::cancel));
  EXPECT_EQ(job.endings, "c");
  EXPECT_TRUE(pool.withdrawn.empty());
}

TEST(Scheduler, LeavesATakenSliceToTheRunnerAndCancelsItIfItComesBack) {
  ChunkSizer twos(2);
  FakePool pool;
  FakeJob map(5, &twos);
  pool.submit(map);
  const Slice slice = pool.take();
  EXPECT_FALSE(pool.scheduler.interrupt(map, Interruption::cancel));
  EXPECT_EQ(map.endings, "..ccc");
  EXPECT_EQ(pool.withdrawn, std::vector<Job*>{&map});
  pool.settle({&map, 0, 1}, Status::succeeded);
  pool.give_back(slice.after(1));
  EXPECT_EQ(map.endings, "scccc");
}

TEST(Scheduler, ARetryCanBeKilledButNotCancelled) {
  FakePool pool;
  FakeJob job;
  pool.submit(job);
  Slice retry = pool.take();
  retry.has_begun = true;
  pool.give_back(retry);
  EXPECT_FALSE(pool.scheduler.interrupt(job, Interruption::cancel));
  EXPECT_TRUE(pool.scheduler.interrupt(job, Interruption::kill));
  EXPECT_EQ(job.endings, "c");
}

TEST(Scheduler, AMapsBatchThatWasInterruptedBeforeItsSubmissionIsCountedAndNeverOffered) {
  ChunkSizer twos(2);
  FakePool pool;
  FakeJob map(3, &twos);
  EXPECT_FALSE(pool.scheduler.interrupt(map, Interruption::stop));
  pool.submit(map);
  EXPECT_EQ(map.endings, "ccc");
  EXPECT_EQ(pool.scheduler.stats(), (PoolStats{.submitted = 3, .cancelled = 3}));
}

TEST(Scheduler, ADedicatedLaneStartsOneJobAtATimeAndOnlyOnceItIsSetUp) {
  const auto lane = std::make_shared<Lane>(Lane::Kind::dedicated);
  std::array<FakeJob, 3> jobs{FakeJob(), FakeJob(), FakeJob()};
  auto& [first, awaiting, last] = jobs;
  FakePool pool;
  for (FakeJob& job : jobs) extras_for(job).lane = lane;
  first.extras->sets_up_lane = true;
  first.extras->is_counted = false;
  pool.submit(first);
  pool.scheduler.enqueue_awaiting(awaiting);
  pool.submit(last);
  EXPECT_EQ(pool.served, std::vector(2, lane.get()));

  const Slice set_up = lane->backlog.peek(1);
  lane->backlog.pop(set_up);
  pool.settle(set_up, Status::succeeded);
  EXPECT_EQ(lane->startable(), 0U);
  EXPECT_TRUE(pool.scheduler.interrupt(awaiting, Interruption::cancel));
  EXPECT_EQ(lane->startable(), 1U);

  pool.scheduler.close_lane(*lane, actor_lost("it is a test"));
  EXPECT_TRUE(lane->is_closing());
  EXPECT_EQ(pool.scheduler.stats(), (PoolStats{.submitted = 2, .failed = 1, .cancelled = 1}));
}

TEST(Scheduler, GrantsRoomUpToMaxPendingAndMoreAsTasksStart) {
  FakePool pool({.max_pending = 2});
  FakeJob job;
  EXPECT_EQ(pool.scheduler.reserve(nullptr, 5, at_once), 2U);
  pool.scheduler.enqueue(job, 1, nullptr);
  EXPECT_EQ(pool.scheduler.reserve(nullptr, 1, at_once), 0U);
  pool.take();
  pool.running = 1;
  EXPECT_EQ(pool.scheduler.reserve(nullptr, 5, at_once), 1U);
  const OwnThread own(pool.scheduler);
  EXPECT_EQ(pool.scheduler.reserve(nullptr, 5, at_once), 5U);
}

TEST(Scheduler, ShutdownKeepsTheBacklogUnlessAskedAndRefusesMore) {
  FakePool pool;
  FakeJob early;
  FakeJob late;
  pool.submit(early);
  pool.scheduler.shutdown({.wait = false});
  EXPECT_THROW(pool.submit(late), ShutdownError);
  EXPECT_EQ(early.endings, ".");
  pool.scheduler.shutdown({.cancel_futures = true});
  EXPECT_EQ(early.endings, "c");
  EXPECT_EQ(pool.joins, 1);
}

TEST(Scheduler, NeverJoinsOnItsOwnThread) {
  FakePool pool;
  const OwnThread own(pool.scheduler);
  pool.scheduler.shutdown({});
  EXPECT_EQ(pool.joins, 0);
}

TEST(Scheduler, ABreakdownFailsWhatWaitsAndWhatComesBack) {
  FakePool pool;
  FakeJob taken;
  FakeJob waiting;
  FakeJob late;
  pool.submit(taken);
  pool.submit(waiting);
  const Slice slice = pool.take();
  {
    const Scheduler::Lock lock(pool.scheduler);
    pool.scheduler.break_down(std::make_exception_ptr(BrokenExecutor("no workers")));
  }
  EXPECT_EQ(taken.endings + waiting.endings, ".f");
  pool.give_back(slice);
  EXPECT_TRUE(test::holds<BrokenExecutor>(taken.errors[0], "no workers"));
  EXPECT_THROW(pool.submit(late), BrokenExecutor);
}

TEST(Scheduler, AwaitingJobKeepsThePoolOpenAndThenItsPlace) {
  FakePool pool;
  FakeJob earlier;
  FakeJob awaiting;
  FakeJob later;
  pool.submit(earlier);
  pool.scheduler.enqueue_awaiting(awaiting);
  pool.submit(later);
  pool.scheduler.shutdown({.wait = false});
  {
    const Scheduler::Lock lock(pool.scheduler);
    EXPECT_FALSE(pool.scheduler.pool_lane().is_closing());
    EXPECT_EQ(pool.scheduler.pool_lane().startable(), 2U);
  }
  ASSERT_TRUE(pool.scheduler.claim(awaiting));
  EXPECT_FALSE(pool.scheduler.claim(awaiting));
  CallbackQueue to_run;
  pool.scheduler.resume(awaiting, Status::pending, nullptr, to_run);
  for (const Job* job : {&earlier, &awaiting, &later}) EXPECT_EQ(pool.take().job, job);
}

TEST(Scheduler, JobThatIsCancelledWhileItBindsIsReleasedOnlyAfterThat) {
  FakePool pool;
  FakeJob job;
  pool.scheduler.enqueue_awaiting(job);
  ASSERT_TRUE(pool.scheduler.claim(job));
  EXPECT_TRUE(pool.scheduler.interrupt(job, Interruption::cancel));
  EXPECT_EQ(job.releases, 0);
  CallbackQueue to_run;
  pool.scheduler.resume(job, Status::pending, nullptr, to_run);
  EXPECT_EQ(job.endings, "c");
  EXPECT_EQ(job.releases, 1);
  EXPECT_EQ(pool.scheduler.stats(), (PoolStats{.submitted = 1, .cancelled = 1}));
}

TEST(Scheduler, BreakdownFailsAwaitingJobs) {
  FakePool pool;
  FakeJob job;
  pool.scheduler.enqueue_awaiting(job);
  {
    const Scheduler::Lock lock(pool.scheduler);
    pool.scheduler.break_down(std::make_exception_ptr(BrokenExecutor("broken")));
    EXPECT_TRUE(pool.scheduler.is_drained());
  }
  EXPECT_EQ(job.endings, "f");
  EXPECT_EQ(job.releases, 1);
  EXPECT_FALSE(pool.scheduler.claim(job));
}

TEST(Scheduler, HandsOutByPriorityThenSubmissionWhateverIsGivenBack) {
  std::mt19937 random(7);  // NOLINT(cert-msc*)
  ChunkSizer threes(3);
  std::deque<FakeJob> jobs;
  FakePool pool;
  std::set<std::tuple<int, std::uint64_t, ItemIndex>> waiting;  // the model
  std::vector<Slice> taken;
  const auto key = [](const Job& job, ItemIndex item) {
    return std::tuple(-terms_of(job).priority, job.scheduling.order, item);
  };
  const auto add = [&](const Slice& slice) {
    for (ItemIndex item = slice.first; item != slice.end(); ++item) waiting.insert(key(*slice.job, item));
  };
  for (int step = 0; step != 5000; ++step) {
    if (const auto choice = random() % 5; choice == 0) {
      FakeJob& job = jobs.emplace_back(static_cast<ItemIndex>(1 + (random() % 8)), &threes);
      set_terms(job, {.priority = static_cast<int>(random() % 3) - 1});
      pool.submit(job);
      add({&job, 0, job.size});
    } else if (choice == 1 && !taken.empty()) {
      std::swap(taken[random() % taken.size()], taken.back());
      pool.give_back(taken.back());
      add(taken.back());
      taken.pop_back();
    } else if (!waiting.empty()) {
      const Slice slice = taken.emplace_back(pool.take());
      for (ItemIndex item = slice.first; item != slice.end(); ++item)
        ASSERT_EQ(waiting.extract(waiting.begin()).value(), key(*slice.job, item));
    }
  }
}

TEST(Scheduler, ADeadlineFailsWhatWaitsAndLeavesWhatWasTaken) {
  const Deadline end = never - std::chrono::hours(1);  // no real clock gets there
  ChunkSizer twos(2);
  FakeJob map(5, &twos);
  FakeJob later;
  FakePool pool;
  set_terms(map, {.deadline = end});
  set_terms(later, {.deadline = end + std::chrono::seconds(1)});
  pool.submit(map);
  pool.submit(later);
  const Slice running = pool.take();
  const auto next_deadline_after = [&](Clock::time_point now) {
    const Scheduler::Lock lock(pool.scheduler);
    pool.scheduler.handle_deadlines(now);
    return pool.scheduler.next_deadline();
  };
  EXPECT_EQ(next_deadline_after(end - Clock::duration(1)), end);
  EXPECT_EQ(map.endings, ".....");
  EXPECT_EQ(next_deadline_after(end), terms_of(later).deadline);
  EXPECT_EQ(map.endings, "..fff");
  pool.settle(running, Status::succeeded);
  pool.settle(pool.take(), Status::succeeded);
  EXPECT_EQ(next_deadline_after(end), never);
}

}  // namespace
}  // namespace isopool::detail
