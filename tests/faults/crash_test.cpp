// A task that ends its worker costs that task alone, and the report says what happened.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ostream>

#include "kit/fault_test.hpp"

namespace faults {
namespace {

struct DeathCase {
  std::string name;
  Death death;
  std::string outcome;

  friend std::ostream& operator<<(std::ostream& out, const DeathCase& self) { return out << self.name; }
};

std::vector<DeathCase> death_cases() {
  return {
      {"NullWrite", Death::null_write, by_signal(SIGSEGV)},
      {"NullCall", Death::null_call, by_signal(SIGSEGV)},
      {"NullWriteWithSignalsBlocked", Death::null_write_with_signals_blocked, by_signal(SIGSEGV)},
      {"NullWriteOnAnotherThread", Death::null_write_on_another_thread, by_signal(SIGSEGV)},
      {"StackOverflow", Death::stack_overflow, by_signal(SIGSEGV)},
      {"ReadPastEndOfFile", Death::read_past_end_of_file, by_signal(SIGBUS)},
#ifdef __x86_64__  // Other processors return a number.
      {"DivideByZero", Death::divide_by_zero, by_signal(SIGFPE)},
#endif
      {"Abort", Death::abort, by_signal(SIGABRT)},
      {"FailedAssert", Death::failed_assert, by_signal(SIGABRT)},
      {"Terminate", Death::terminate, by_signal(SIGABRT)},
      {"ThrowOnAnotherThread", Death::throw_on_another_thread, by_signal(SIGABRT)},
      {"Sigkill", Death::sigkill, by_signal(SIGKILL)},
      {"Sigterm", Death::sigterm, by_signal(SIGTERM)},
      {"Exit0", Death::exit_0, "exit 0"},
      {"Exit3", Death::exit_3, "exit 3"},
      {"Exit3OnAnotherThread", Death::exit_3_on_another_thread, "exit 3"},
      {"QuickExit3", Death::quick_exit_3, "exit 3"},
      {"UnderscoreExit3", Death::underscore_exit_3, "exit 3"},
      {"Exec", Death::exec, "exit 5"},
  };
}

class EachDeath : public FaultTest, public testing::WithParamInterface<DeathCase> {};
INSTANTIATE_TEST_SUITE_P(Crash, EachDeath, testing::ValuesIn(death_cases()),
                         testing::PrintToStringParamName());

TEST_P(EachDeath, FailsThatTaskAlone) {
  ProcessPool pool(2);
  const IntFuture bystander = pool.submit(hold);
  const IntFuture before = pool.submit(echo, 1);
  const IntFuture victim = pool.submit(die, GetParam().death);
  const IntFuture after = pool.submit(echo, 2);

  EXPECT_EQ(outcome(before), "1");
  EXPECT_EQ(outcome(victim), GetParam().outcome);
  EXPECT_EQ(outcome(after), "2");
  board().released.add();
  EXPECT_EQ(outcome(bystander), "0");
}

using Crash = FaultTest;

TEST_F(Crash, TaskThatEndsItsThreadFailsAlone) {
  ProcessPool pool(1);
  EXPECT_PRED1(is_crash, outcome(pool.submit(die, Death::thread_exit)));
  EXPECT_EQ(outcome(pool.submit(echo, 1)), "1");
}

TEST_F(Crash, HalfOf2000TasksCrashAndTheRestAreRight) {
  ProcessPool pool(2);
  std::vector<IntFuture> futures;
  for (const int id : first_ids(2000)) futures.push_back(pool.submit(answer_or_crash, id, id % 2 == 1));

  for (int id = 0; const IntFuture& future : futures) {
    ASSERT_EQ(outcome(future), id % 2 == 1 ? by_signal(SIGSEGV) : answered(id));
    ASSERT_EQ(board().runs(id++), 1);
  }
  EXPECT_EQ(pool.stats().crashes, 1000U);
}

TEST_F(Crash, OneOfTenLargeTasksCrashesAndNineAreRight) {
  constexpr std::size_t size = 50'000'000;
  constexpr int victim = 4;
  ProcessPool pool(2);
  std::vector<isopool::Future<std::string>> futures;
  for (const int id : first_ids(10)) {
    futures.push_back(pool.submit(echo_bytes, id, bytes_for(id, size), id == victim));
  }

  for (int id = 0; auto& future : futures) {
    ASSERT_EQ(describe(future.exception()), id == victim ? by_signal(SIGSEGV) : "no error");
    EXPECT_TRUE(id == victim || future.take() == bytes_for(id, size)) << "task " << id;
    ++id;
  }
}

TEST_F(Crash, SucceedsOnTheLastRetry) {
  ProcessPool pool(1);
  EXPECT_EQ(outcome(pool.submit(TaskOptions{.retries = 2}, answer_after_crashes, 0, 2)), answered(0));
  EXPECT_EQ(board().runs(0), 3);
}

TEST_F(Crash, FailsWhenRetriesRunOut) {
  ProcessPool pool(1);
  EXPECT_EQ(outcome(pool.submit(TaskOptions{.retries = 1}, answer_after_crashes, 0, 2)), by_signal(SIGSEGV));
  EXPECT_EQ(board().runs(0), 2);
}

TEST_F(Crash, ShutdownWaitsForRetries) {
  ProcessPool pool(1);
  const IntFuture future = pool.submit(TaskOptions{.retries = 5}, answer_after_crashes, 0, 5);
  pool.shutdown();
  EXPECT_TRUE(future.done());
  EXPECT_EQ(outcome(future), answered(0));
}

TEST_F(Crash, EachItemOfAChunkHasItsOwnRetries) {
  ProcessPool pool(1);
  const std::vector<int> ids = first_ids(5);
  const std::vector<int> crashes{1, 0, 2, 1, 1};
  std::vector<bool> succeeded;
  const MapOptions options{.task = {.retries = 1}, .chunk_size = 5};
  for (const auto& item : pool.map(options, answer_after_crashes, ids, crashes).outcomes()) {
    succeeded.push_back(item.ok());
  }
  EXPECT_EQ(succeeded, (std::vector{true, true, false, true, true}));
  for (const int id : ids) EXPECT_EQ(board().runs(id), id == 1 ? 1 : 2);
}

/// The turns in which 40 items, in chunks of 4, run to their ends on one worker.
std::vector<int> turns_of_items(isopool::PoolOptions options, int crashing_once) {
  options.max_workers = 1;
  ProcessPool pool(options);
  const IntFuture first = pool.submit(hold);
  const auto take_turn = [](int id, int crashing) {
    answer_after_crashes(id, id == crashing ? 1 : 0);
    return board().record_run(Board::task_ids - 1) - 1;
  };
  auto turns = pool.map(MapOptions{.task = {.retries = 1}, .chunk_size = 4}, take_turn, first_ids(40),
                        std::vector(40, crashing_once));
  board().released.add();
  return turns.to_vector();
}

TEST_F(Crash, ARetryAndTheRestOfItsChunkGoBeforeLaterChunks) {
  EXPECT_EQ(turns_of_items({}, 5), first_ids(40));
}

TEST_F(Crash, WhatARetiringWorkerGivesBackGoesBeforeLaterChunks) {
  EXPECT_EQ(turns_of_items({.max_tasks_per_worker = 3}, -1), first_ids(40));
}

// The copy must not carry on as a second worker.
TEST_F(Crash, ForkedCopyOfATaskThatReturnsPublishesNothing) {
  ProcessPool pool(1);
  const auto fork_and_return_twice = [] {
    const pid_t copy = fork();
    if (copy == 0) return 1;
    waitpid(copy, nullptr, 0);
    return 2;
  };
  EXPECT_EQ(outcome(pool.submit(fork_and_return_twice)), "2");
  EXPECT_EQ(outcome(pool.submit(echo, 3)), "3");
}

isopool::WorkerCrashed crash_of(const IntFuture& future) {
  return isopool::test::caught_as<isopool::WorkerCrashed>(future.exception());
}

isopool::WorkerCrashed report_of(Death death) { return crash_of(ProcessPool(1).submit(die, death)); }

using CrashReport = FaultTest;

TEST_F(CrashReport, NamesTheTaskThePidAndTheSignal) {
  ProcessPool pool(1);
  const pid_t worker = pool.worker_pids().at(0);
  const auto crash = crash_of(pool.submit(die, Death::null_write));

  EXPECT_EQ(crash.pid(), worker);
  EXPECT_EQ(crash.task_name(), "faults::die");
  EXPECT_TRUE(contains(crash.what(), "faults::die"));
  EXPECT_TRUE(contains(crash.what(), std::to_string(worker)));
  EXPECT_TRUE(contains(crash.what(), "egmentation fault"));
  EXPECT_FALSE(contains(crash.what(), "out-of-memory"));
}

TEST_F(CrashReport, NamesTheExitCode) { EXPECT_TRUE(contains(report_of(Death::exit_3).what(), "code 3")); }

TEST_F(CrashReport, SigkillSuggestsTheOutOfMemoryKiller) {
  EXPECT_TRUE(contains(report_of(Death::sigkill).what(), "out-of-memory killer"));
}

TEST_F(CrashReport, TraceStartsAtTheFaultingFunctionFileAndLine) {
  const std::string trace = report_of(Death::null_write).stack_trace();
  const std::string first_frame = trace.substr(0, trace.find('\n'));
  EXPECT_TRUE(contains(first_frame, "write_through_null")) << trace;
  EXPECT_TRUE(
      contains(first_frame, ISOPOOL_HAS_LINES ? "deaths.cpp:" + std::to_string(null_write_line()) : "+0x"));
  EXPECT_TRUE(contains(trace, "faults::die"));
  EXPECT_FALSE(contains(trace, "isopool::detail")) << trace;
}

TEST_F(CrashReport, TraceOfALoopEndsAtTheTaskToo) {
  ProcessPool pool(1);
  try {
    pool.for_each(die, std::vector{Death::null_write});
    FAIL() << "it did not crash";
  } catch (const isopool::WorkerCrashed& crash) {
    const std::string trace = crash.stack_trace();
    EXPECT_TRUE(contains(trace, "faults::die")) << trace;
    for (const char* const own : {"isopool::detail", "7isopool6detail", "std::invoke"})
      EXPECT_FALSE(contains(trace, own)) << trace;
  }
}

TEST_F(CrashReport, TraceOfAStackOverflowShowsTheRecursionAndStaysShort) {
  const std::string trace = report_of(Death::stack_overflow).stack_trace();
  EXPECT_TRUE(contains(trace, "recurse_without_end"));
  EXPECT_TRUE(contains(trace, ISOPOOL_HAS_LINES ? "deaths.cpp:" : "faults::"));
  EXPECT_LT(std::ranges::count(trace, '\n'), 300);
}

TEST_F(CrashReport, TraceOfAnAbortReachesTheTask) {
  EXPECT_TRUE(contains(report_of(Death::failed_assert).stack_trace(), "faults::die"));
}

TEST_F(CrashReport, TraceShowsAFaultOnAnotherThread) {
  EXPECT_TRUE(contains(report_of(Death::null_write_on_another_thread).stack_trace(), "write_through_null"));
}

TEST_F(CrashReport, TraceIsNeverThatOfAnEarlierCrash) {
  ProcessPool pool(1);
  const auto earlier = crash_of(pool.submit(die, Death::null_write));
  const auto later = crash_of(pool.submit(die, Death::sigkill));
  EXPECT_TRUE(contains(earlier.stack_trace(), "write_through_null"));
  EXPECT_FALSE(contains(later.stack_trace(), "write_through_null"));
}

}  // namespace
}  // namespace faults
