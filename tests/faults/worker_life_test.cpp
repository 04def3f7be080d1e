// Workers that fail to start, pass a limit, retire or are killed from outside.

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <new>
#include <set>
#include <stdexcept>

#include "kit/fault_test.hpp"
#include "support/system_calls.hpp"

namespace faults {
namespace {

// The error of a pool that cannot start workers, whichever call is first to know.
template <class Pool>
std::exception_ptr error_of_first_task(const PoolOptions& options) {
  return thrown_by([&] {
    Pool pool(options);
    const std::exception_ptr error = pool.submit(echo, 1).exception();
    EXPECT_EQ(describe(thrown_by([&] { static_cast<void>(pool.submit(echo, 2)); })), "BrokenExecutor");
    if (error) std::rethrow_exception(error);
  });
}

template <class Pool>
class Initializer : public FaultTest {};
TYPED_TEST_SUITE(Initializer, BothPools, );

TYPED_TEST(Initializer, ThatAlwaysThrowsBreaksThePoolAfterThreeAttempts) {
  const auto initializer = [] {
    board().record_run(0);
    throw std::runtime_error("no licence");
  };
  const auto error = error_of_first_task<TypeParam>({.max_workers = 1, .initializer = initializer});
  EXPECT_EQ(describe(error), "BrokenExecutor");
  EXPECT_TRUE(contains(message_of(error), "no licence"));
  EXPECT_EQ(board().runs(0), 3);
}

TYPED_TEST(Initializer, ThatThrowsTwiceCostsNoTask) {
  const auto initializer = [] {
    if (board().record_run(0) <= 2) throw std::runtime_error("not yet");
  };
  TypeParam pool(PoolOptions{.max_workers = 1, .initializer = initializer});
  EXPECT_EQ(outcome(pool.submit(echo, 1)), "1");
}

using WorkerLife = FaultTest;

TEST_F(WorkerLife, InitializerThatAlwaysCrashesBreaksThePoolWithTheCause) {
  const auto initializer = [] { answer_or_crash(0, true); };
  const auto error = error_of_first_task<ProcessPool>({.max_workers = 1, .initializer = initializer});
  EXPECT_EQ(describe(error), "BrokenExecutor");
  EXPECT_TRUE(contains(message_of(error), "egmentation fault"));
  EXPECT_EQ(board().runs(0), 3);
}

TEST_F(WorkerLife, InitializerThatFailsInReplacementsBreaksPendingTasks) {
  const auto initializer = [] {
    if (board().record_run(0) > 1) die(Death::exit_0);
  };
  ProcessPool pool(PoolOptions{.max_workers = 1, .initializer = initializer});
  const IntFuture held = pool.submit(hold);
  const IntFuture victim = pool.submit(die, Death::sigkill);
  const IntFuture pending = pool.submit(echo, 1);
  board().released.add();
  EXPECT_EQ(outcome(held), "0");
  EXPECT_EQ(outcome(victim), by_signal(SIGKILL));
  EXPECT_EQ(outcome(pending), "BrokenExecutor");
}

TEST_F(WorkerLife, ForcedShutdownEndsAHangingInitializer) {
  ProcessPool pool(PoolOptions{.max_workers = 1, .initializer = [] { hold(); }});
  const IntFuture pending = pool.submit(echo, 1);
  board().started.wait_for(1);
  pool.shutdown({.kill_running = true});
  EXPECT_EQ(outcome(pending), "CancelledError");
}

TEST_F(WorkerLife, RetiringWorkersDeliverLargeResultsDuringShutdown) {
  const auto pid_then_padding = [] {
    hold();
    return std::to_string(getpid()) + std::string(mebibyte, ' ');
  };
  ProcessPool pool(PoolOptions{.max_workers = 1, .max_tasks_per_worker = 2});
  std::vector<isopool::Future<std::string>> futures(10);
  for (auto& future : futures) future = pool.submit(pid_then_padding);
  pool.shutdown({.wait = false});
  board().released.add();

  std::set<pid_t> pids;
  for (const auto& future : futures) {
    EXPECT_GT(future.result().size(), mebibyte);
    pids.insert(std::stoi(future.result()));
  }
  EXPECT_EQ(pids.size(), 5U);
}

TEST_F(WorkerLife, IdleWorkerKilled200TimesFailsNoTask) {
  ProcessPool pool(1);
  for (const int id : first_ids(200)) {
    const pid_t worker = pool.submit(own_pid).result();
    // Every other kill finds the worker still spinning.
    ASSERT_TRUE(id % 2 == 0 || eventually([&] { return is_asleep(worker); }));
    ASSERT_TRUE(kill_worker(worker));
    ASSERT_EQ(outcome(pool.submit(answer, id)), answered(id));
  }
  EXPECT_EQ(pool.stats().failed, 0U);
}

TEST_F(WorkerLife, WorkersKilledBeforeTheirFirstTaskNeverBreakThePool) {
  ProcessPool pool(1);
  for (int kills = 0; kills < 50;) {
    for (const pid_t worker : pool.worker_pids()) kills += kill_worker(worker) ? 1 : 0;
  }
  EXPECT_EQ(outcome(pool.submit(echo, 1)), "1");
}

TEST_F(WorkerLife, KilledForkServerBreaksThePoolAndLeavesNoWorker) {
  ProcessPool pool(2);
  const IntFuture running = pool.submit(spin_with_signals_blocked);
  const IntFuture sleeping = pool.submit(hold);
  const IntFuture pending = pool.submit(echo, 1);
  board().started.wait_for(2);
  const pid_t server = parent_of(pool.worker_pids().at(0));
  ASSERT_EQ(parent_of(server), getpid());
  kill(server, SIGKILL);

  for (const IntFuture& future : {running, sleeping, pending}) EXPECT_EQ(outcome(future), "BrokenExecutor");
  EXPECT_TRUE(contains(message_of(pending.exception()), "fork server"));
  EXPECT_EQ(describe(thrown_by([&] { static_cast<void>(pool.submit(echo, 2)); })), "BrokenExecutor");
  EXPECT_TRUE(pool.worker_pids().empty());
  pool.shutdown();
  EXPECT_TRUE(orphans_end_within(5s));
}

constexpr int block_mebibytes = 4;
constexpr int allowance_mebibytes = 64;

// Takes memory as C code does, and keeps it. Gives up at four times the allowance, should the limit not work.
int mebibytes_until_null() {
  static std::array<void* volatile, allowance_mebibytes> blocks{};
  int taken = 0;
  for (void* volatile& block : blocks) {
    block = std::malloc(block_mebibytes * mebibyte);
    if (block == nullptr) break;
    taken += block_mebibytes;
  }
  return taken;
}
ISOPOOL_TASK(mebibytes_until_null);

int leak_until_bad_alloc() {
  mebibytes_until_null();
  throw std::bad_alloc();
}
ISOPOOL_TASK(leak_until_bad_alloc);

PoolOptions limited_memory() { return {.max_workers = 1, .memory_limit = allowance_mebibytes * mebibyte}; }

bool is_about_the_allowance(int mebibytes) {
  return mebibytes >= allowance_mebibytes - (2 * block_mebibytes) && mebibytes <= allowance_mebibytes;
}

using MemoryLimit = FaultTest;

// The sanitizers' operator new ends the process where the real one throws.
#ifndef ISOPOOL_TEST_SANITIZED
TEST_F(MemoryLimit, IsNamedByTheCrashesThatItMayHaveCaused) {
  const auto allocate_as_c_does = [](int signal) {
    void* volatile memory = std::malloc(2 * mebibyte * allowance_mebibytes);
    if (memory == nullptr && signal == 0) _exit(1);
    static_cast<void>(std::raise(signal));
  };
  const auto names_limit = [&](ProcessPool& pool, int signal) {
    return static_cast<bool>(
        contains(message_of(pool.submit(allocate_as_c_does, signal).exception()), "memory_limit"));
  };
  ProcessPool limited(limited_memory());
  for (const int signal : {0, SIGSEGV, SIGABRT}) EXPECT_TRUE(names_limit(limited, signal)) << signal;
  for (const int signal : {SIGFPE, SIGKILL}) EXPECT_FALSE(names_limit(limited, signal)) << signal;
  ProcessPool unlimited(1);
  EXPECT_FALSE(names_limit(unlimited, SIGSEGV));
}

TEST_F(MemoryLimit, ALargeBroadcastIsNotTakenForALeak) {
  const auto table = isopool::broadcast(std::string(allowance_mebibytes * mebibyte / 2, 'x'));
  const auto pid_of_reader = [](const std::string& text) { return text.back() == 'x' ? getpid() : 0; };
  ProcessPool pool(limited_memory());
  const pid_t worker = pool.worker_pids().at(0);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(pool.submit(pid_of_reader, table).result(), worker);
}

TEST_F(MemoryLimit, EndlessAllocationFailsAndTheNextTaskHasItsFullAllowance) {
  const auto allocate_without_end = [](std::size_t block_size) {
    std::vector<std::string> blocks;
    while (blocks.size() * block_size < 1024 * mebibyte) blocks.emplace_back(block_size, 'x');
    return static_cast<int>(blocks.size());
  };
  ProcessPool pool(limited_memory());
  for (const std::size_t block_size : {std::size_t{100}, mebibyte}) {
    EXPECT_EQ(outcome(pool.submit(allocate_without_end, block_size)), "MemoryLimitExceeded");
    EXPECT_PRED1(is_about_the_allowance, pool.submit(mebibytes_until_null).result());
  }
}

TEST_F(MemoryLimit, ArgumentOverTheLimitFailsThatTaskAlone) {
  ProcessPool pool(limited_memory());
  const auto future = pool.submit(echo_bytes, 0, bytes_for(0, 100 * mebibyte), false);
  EXPECT_EQ(describe(future.exception()), "MemoryLimitExceeded");
  EXPECT_EQ(outcome(pool.submit(echo, 1)), "1");
}
#endif

TEST_F(MemoryLimit, WorkerThatPassedItIsReplaced) {
  ProcessPool pool(limited_memory());
  const pid_t first = pool.submit(own_pid).result();
  const auto ask_for_too_much = [] {
    void* volatile block = std::malloc(allowance_mebibytes * mebibyte * 2);
    if (block == nullptr) throw std::bad_alloc();
    return 0;
  };
  EXPECT_EQ(outcome(pool.submit(ask_for_too_much)), "MemoryLimitExceeded");
  EXPECT_NE(pool.submit(own_pid).result(), first);
}

TEST_F(MemoryLimit, CCodeSeesNullAndItsLeakCostsTheNextTaskNothing) {
  ProcessPool pool(limited_memory());
  EXPECT_PRED1(is_about_the_allowance, pool.submit(mebibytes_until_null).result());
  EXPECT_PRED1(is_about_the_allowance, pool.submit(mebibytes_until_null).result());
}

TEST_F(MemoryLimit, InheritedMemoryDoesNotCount) {
  const std::string inherited = bytes_for(0, 100 * mebibyte);
  ASSERT_EQ(inherited.size(), 100 * mebibyte);
  ProcessPool pool(limited_memory());
  EXPECT_PRED1(is_about_the_allowance, pool.submit(mebibytes_until_null).result());
}

TEST_F(MemoryLimit, BadAllocWithoutALimitStaysABadAlloc) {
  ProcessPool pool(1);
  EXPECT_EQ(outcome(pool.submit(leak_until_bad_alloc)), "std::bad_alloc");
}

using UnfitWorker = FaultTest;

TEST_F(UnfitWorker, OneThatCanNeverBeginATaskBreaksThePool) {
  const std::exception_ptr error = thrown_by([] {
    ProcessPool pool(
        PoolOptions{.max_workers = 1, .initializer = [] { isopool::test::close_descriptors(3); }});
    static_cast<void>(pool.submit(echo_bytes, 0, bytes_for(0, mebibyte), false).result());
  });
  EXPECT_EQ(describe(error), "BrokenExecutor");
}

TEST_F(UnfitWorker, OneThatGathersZombiesIsReplaced) {
  ProcessPool pool(1);
  const auto leave_a_zombie = [] {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    siginfo_t unused{};
    waitid(P_PID, static_cast<id_t>(child), &unused, WEXITED | WNOWAIT);
    return getpid();
  };
  const pid_t first = pool.submit(leave_a_zombie).result();
  for (int task = 0; task != 512; ++task) ASSERT_EQ(pool.submit(echo, task).result(), task);
  EXPECT_NE(pool.submit(own_pid).result(), first);
}

}  // namespace
}  // namespace faults
