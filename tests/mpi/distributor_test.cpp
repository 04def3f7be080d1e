// Rank 0's account of what the ranks hold, with the ranks played by the tests.
#include "mpi/distributor.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "isopool/errors.hpp"
#include "mpi/silence.hpp"
#include "parts/fakes.hpp"

namespace isopool::detail::mpi {
namespace {

using namespace std::chrono_literals;

/// Only rank 1 has a worker. It holds all four items of the job.
class Distributing : public testing::Test {
 protected:
  void send(const TaskTerms& terms = {}) {
    set_terms(job, terms);
    pool.submit(job);
    const Scheduler::Lock lock(pool.scheduler);
    distributor.note(1, report::Workers{.ready = 1, .capacity = 1, .counts = {}});
    distributor.distribute(start);
  }

  void report(std::size_t rank, const report::Outcome& outcome) {
    const Scheduler::Lock lock(pool.scheduler);
    const Slice items = distributor.note(rank, outcome, start);
    if (items.job != nullptr) pool.scheduler.settle(items, outcome.ending);
  }
  void succeed(ItemIndex first, ItemIndex count) { report(1, {slice, first, count, 0, Status::succeeded}); }

  void lose(std::size_t rank) {
    const Scheduler::Lock lock(pool.scheduler);
    distributor.lose({rank, "it is gone"});
  }

  bool abandon_overdue(Clock::time_point now) {
    const Scheduler::Lock lock(pool.scheduler);
    return distributor.abandon_overdue(now);
  }

  static constexpr SliceId slice = 4;  // the first that goes to rank 1 of three
  const Clock::time_point start = Clock::now();
  ChunkSizer sizer{4};
  FakeJob job{4, &sizer};
  FakePool pool;
  Distributor distributor{pool.scheduler, 0, {"rank 0", "rank 1", "rank 2"}};
};

TEST_F(Distributing, ReportThatDoesNotFitChangesNothing) {
  send();
  succeed(1, 1);
  EXPECT_THROW(report(2, {slice, 0, 1, 0, Status::succeeded}), BadReport);
  EXPECT_THROW(report(1, {slice + 3, 0, 1, 0, Status::succeeded}), BadReport);
  EXPECT_THROW(report(1, {slice, 0, 1, 0, Status::running}), BadReport);
  EXPECT_THROW(report(1, {slice, 0, 1, 0, Status::cancelled, true}), BadReport);
  for (const auto& [first, count] : {std::pair(1U, 1U), {0U, 2U}, {2U, 3U}, {2U, 0U}, {3U, UINT32_MAX}})
    EXPECT_THROW(succeed(first, count), BadReport) << first << ' ' << count;
  {
    const Scheduler::Lock lock(pool.scheduler);
    EXPECT_THROW(distributor.note(1, report::Answer{0, slice}), BadReport);
    EXPECT_THROW(static_cast<void>(distributor.stream_job(1, slice)), BadReport);
    EXPECT_THROW(static_cast<void>(distributor.caller_of(1, {.function = 7, .slice = slice})), BadReport);
    EXPECT_THROW(static_cast<void>(distributor.commands_for(1).note(report::Released{7, 1})), BadReport);
  }
  succeed(2, 2);
  succeed(0, 1);
  EXPECT_EQ(job.endings, "ssss");
  EXPECT_THROW(succeed(0, 1), BadReport);
}

TEST_F(Distributing, KillIsKnownToSucceedThoughItsOutcomeComesBeforeItsAnswer) {
  send();
  pool.scheduler.interrupt(job, Interruption::kill);
  const Scheduler::Lock lock(pool.scheduler);
  const Slice items = distributor.note(1, report::Outcome{slice, 0, 4, 0, Status::cancelled}, start);
  EXPECT_TRUE(job.scheduling.ends_cancelled);
  pool.scheduler.give_back(items);
}

TEST_F(Distributing, LossFailsOnlyTheItemsWithNoOutcome) {
  send();
  succeed(1, 1);
  lose(1);
  EXPECT_EQ(job.endings, "fsff");
  EXPECT_THROW(std::rethrow_exception(job.errors[3]), RankLost);
}

TEST_F(Distributing, EachLossUsesOneRetryOfEachItem) {
  send({.retries = 1});
  lose(1);
  EXPECT_EQ(job.endings, "....");
  {
    const Scheduler::Lock lock(pool.scheduler);
    sizer.start_from(3);  // the retry is cut in two
    distributor.note(2, report::Workers{.ready = 2, .capacity = 2, .counts = {}});
    distributor.distribute(start);
  }
  lose(2);
  EXPECT_EQ(job.endings, "ffff");
  EXPECT_EQ(pool.scheduler.stats().retries, 4U);
}

TEST_F(Distributing, OverdueItemsAreSettledOnlyIfTheRankDoesNotAnswer) {
  const Deadline deadline = start + 1h;
  send({.deadline = deadline});
  EXPECT_FALSE(abandon_overdue(deadline - 1s));
  EXPECT_FALSE(abandon_overdue(deadline));
  {
    const Scheduler::Lock lock(pool.scheduler);
    distributor.note(1, report::Answer{0, slice});
    distributor.note(1, report::Time{}, deadline);
  }
  EXPECT_FALSE(abandon_overdue(deadline + 1s));
  EXPECT_TRUE(abandon_overdue(deadline + 2s));
  EXPECT_THROW(std::rethrow_exception(job.errors[0]), TaskTimeout);
  succeed(0, 4);
  EXPECT_EQ(job.endings, "ffff");
}

TEST_F(Distributing, ProgressOfATransferCountsAsAnAnswer) {
  const Deadline deadline = start + 1h;
  send({.deadline = deadline});
  EXPECT_FALSE(abandon_overdue(deadline));
  {
    const Scheduler::Lock lock(pool.scheduler);
    distributor.note_busy(1, deadline + 1s);
  }
  EXPECT_FALSE(abandon_overdue(deadline + 1s));
  EXPECT_TRUE(abandon_overdue(deadline + 2s));
}

TEST_F(Distributing, RankIsAskedBeforeAMapActsOnItsTimeout) {
  const Deadline deadline = extras_for(job).map_deadline = start + 1h;
  send();
  static_cast<void>(abandon_overdue(deadline));
  static_cast<void>(abandon_overdue(deadline + 1s));
  EXPECT_EQ(job.endings, "....");
  pool.scheduler.interrupt(job, Interruption::cancel);
  {
    const Scheduler::Lock lock(pool.scheduler);
    distributor.ask_to_withdraw(job);
  }
  EXPECT_TRUE(abandon_overdue(deadline + 1s));
  EXPECT_EQ(job.endings, "cccc");
}

TEST_F(Distributing, QuestionKeepsItsTimeLimitThoughAnOutcomeCrossesIt) {
  const Deadline deadline = extras_for(job).map_deadline = start + 1h;
  send();
  pool.scheduler.interrupt(job, Interruption::cancel);
  {
    const Scheduler::Lock lock(pool.scheduler);
    distributor.ask_to_withdraw(job);
    distributor.note(1, report::Time{}, start);
  }
  succeed(0, 4);
  EXPECT_FALSE(abandon_overdue(deadline));
  EXPECT_TRUE(abandon_overdue(deadline + 1s));
  const Scheduler::Lock lock(pool.scheduler);
  EXPECT_TRUE(distributor.are_answered(0, 1));
}

TEST(OpenItems, AgreeWithAListOfFlags) {
  constexpr ItemIndex size = 12;
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  for (int round = 0; round != 300; ++round) {
    OpenItems items(size);
    for (std::string open(size, 'o'); open != std::string(size, '.');) {
      const auto first = static_cast<ItemIndex>(random() % size);
      const auto count = static_cast<ItemIndex>(1 + (random() % 3));
      ASSERT_FALSE(items.empty());
      ASSERT_EQ(items.contains(first, count), open.substr(first, count) == std::string(count, 'o'));
      if (!items.contains(first, count)) continue;
      items.remove(first, count);
      open.replace(first, count, count, '.');
      std::string listed(size, '.');
      items.for_each_range(
          [&](ItemIndex begin, ItemIndex length) { listed.replace(begin, length, length, 'o'); });
      ASSERT_EQ(listed, open);
    }
    EXPECT_TRUE(items.empty());
  }
}

TEST(Silence, CountsOnlyTheTimeSpentListening) {
  Silence silence;
  silence.note_look(false, 1h, 4s);
  silence.note_look(false, 1s, 4s);
  silence.note_look(false, 1s, 4s);
  EXPECT_FALSE(silence.has_lasted(1, 4s));
  silence.note_look(false, 1s, 4s);
  EXPECT_TRUE(silence.has_lasted(1, 4s));
  EXPECT_FALSE(silence.has_lasted(10, 4s));
  EXPECT_FALSE(silence.has_lasted(1, Timeout()));
  silence.note_look(true, 1s, 4s);
  EXPECT_FALSE(silence.has_lasted(1, 4s));
}

}  // namespace
}  // namespace isopool::detail::mpi
