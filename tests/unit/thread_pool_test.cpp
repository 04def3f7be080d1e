#include <gtest/gtest.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <functional>
#include <isopool/isopool.hpp>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "support/checks.hpp"
#include "support/event_log.hpp"
#include "support/gate.hpp"

namespace isopool::test {
namespace {

using namespace std::chrono_literals;

int unregistered_double(int n) { return 2 * n; }

struct Account {
  int balance = 0;
  int deposit(int amount) { return balance += amount; }
};

TEST(ThreadPool, DefaultSizeLeavesRoomForBlockedTasks) {
  EXPECT_EQ(ThreadPoolExecutor().max_workers(), std::min(32, static_cast<int>(usable_cpus()) + 4));
}

TEST(ThreadPool, AnIdleThreadTakesTasksWhileAnotherIsInItsInitializer) {
  const auto second_start = Gate::create();
  const auto first_task = Gate::create();
  ThreadPoolExecutor pool(PoolOptions{.max_workers = 2, .initializer = [&] {
                                        if (this_task::worker_serial() == 1) second_start.pass();
                                      }});
  pool.submit([&] { first_task.pass(); });
  const Future<int> second = pool.submit(unregistered_double, 1);
  second_start.wait_for_arrivals(1);
  first_task.open();
  EXPECT_EQ(second.result(), 2);
  for (int round = 0; round != 5; ++round) {
    std::this_thread::sleep_for(2ms);  // Long enough for the idle thread to fall asleep, as a rule.
    EXPECT_EQ(pool.submit(unregistered_double, round).result(), 2 * round);
  }
  second_start.open();
}

TEST(ThreadPool, TheDestructorOfADroppedResultHoldsUpNoTask) {
  const auto task = Gate::create();
  const auto destructor = Gate::create();
  ThreadPoolExecutor pool(2);
  pool.submit([&] {
    task.pass();
    return std::shared_ptr<const Gate>(&destructor, [](const Gate* gate) { gate->pass(); });
  });
  task.open();
  destructor.wait_for_arrivals(1);
  EXPECT_EQ(pool.submit(unregistered_double, 1).result(), 2);
  destructor.open();
}

TEST(ThreadPool, ItsThreadsDoNotTakeTheSignalMaskOfASubmitter) {
  const auto blocks_sigterm = [] {
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
    return sigismember(&blocked, SIGTERM) == 1;
  };
  ThreadPoolExecutor pool(1);
  std::thread([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    EXPECT_FALSE(pool.submit(blocks_sigterm).result());
  }).join();
}

TEST(ThreadPool, TakesAnyCallable) {
  ThreadPoolExecutor pool(1);
  Account account;
  EXPECT_EQ(pool.submit(unregistered_double, 2).result(), 4);
  EXPECT_EQ(pool.submit(std::function(unregistered_double), 3).result(), 6);
  EXPECT_EQ(pool.submit(&Account::deposit, &account, 5).result(), 5);
  EXPECT_EQ(pool.submit([](Account& target) { return target.deposit(1); }, std::ref(account)).result(), 6);
  EXPECT_EQ(pool.submit([owned = std::make_unique<int>(7)]() mutable { return ++*owned; }).result(), 8);
  EXPECT_EQ(account.balance, 6);
}

TEST(ThreadPool, MapsAMoveOnlyCallable) {
  ThreadPoolExecutor pool(2);
  std::vector<int> sums;
  for (const int sum :
       pool.map([base = std::make_unique<int>(10)](int n) { return *base + n; }, std::vector{1, 2})) {
    sums.push_back(sum);
  }
  EXPECT_EQ(sums, std::vector({11, 12}));
}

TEST(ThreadPool, AnyExceptionKeepsItsType) {
  ThreadPoolExecutor pool(1);
  EXPECT_EQ(caught_as<Account>(pool.submit([] { throw Account{.balance = 3}; }).exception()).balance, 3);
}

TEST(ThreadPool, StartsThreadsOnDemandAndReusesIdleOnes) {
  const auto gate = Gate::create();
  ThreadPoolExecutor pool(8);
  EXPECT_EQ(pool.stats().workers_started, 0U);
  for (int i = 0; i < 200; ++i) (void)pool.submit(unregistered_double, i).result();
  EXPECT_EQ(pool.stats().workers_started, 1U);
  for (int i = 0; i < 3; ++i) pool.submit([&gate] { gate.pass(); });
  gate.wait_for_arrivals(3);
  EXPECT_EQ(pool.stats().workers_started, 3U);
  gate.open();
}

TEST(ThreadPool, NamesItsThreads) {
  const auto name = ThreadPoolExecutor(1).submit([] {
    std::array<char, 16> buffer{};
    ::pthread_getname_np(::pthread_self(), buffer.data(), buffer.size());
    return std::string(buffer.data());
  });
  EXPECT_EQ(name.result(), "isopool-t0");
}

TEST(ThreadPool, KilledOrOverrunningTaskIsNotDoneUntilItReturns) {
  const auto gate = Gate::create();
  ThreadPoolExecutor pool(2);
  const auto ignore_stop = [&gate] { gate.pass(); };
  Future<void> killed = pool.submit(ignore_stop);
  const Future<void> overrun = pool.submit(TaskOptions{.timeout = 1ms}, ignore_stop);
  gate.wait_for_arrivals(2);
  EXPECT_TRUE(killed.kill());
  EXPECT_TRUE(wait(std::vector{killed, overrun}, ReturnWhen::first_completed, 20ms).done.empty());
  gate.open();
  EXPECT_THROW(killed.result(), CancelledError);
  EXPECT_THROW(overrun.result(), TaskTimeout);
}

TEST(ThreadPool, TaskMaySubmitPastTheLimitAndShutItsPoolDown) {
  EventLog log;
  ThreadPoolExecutor pool(PoolOptions{.max_workers = 1, .max_pending = 1});
  pool.submit([&] {
    for (int i = 1; i <= 3; ++i) pool.submit([&log, i] { log.add(i); });
    pool.shutdown();
    log.add(0);
  });
  EXPECT_EQ(log.wait_for(4), std::vector({0, 1, 2, 3}));
}

TEST(ThreadPool, ReleasesATaskThatHasRunOrIsCancelledWhileItsFutureLives) {
  const auto gate = Gate::create();
  const auto resource = std::make_shared<int>(1);
  ThreadPoolExecutor pool(1);
  pool.submit([&gate] { gate.pass(); });
  const auto read = [](const std::shared_ptr<int>& held) { return *held; };
  const Future<int> finished = pool.submit(read, resource);
  Future<int> cancelled = pool.submit(read, resource);
  cancelled.cancel();
  gate.open();
  pool.shutdown();
  EXPECT_EQ(resource.use_count(), 1);
}

TEST(ThreadPool, ProcessOnlyOptionsHaveNoEffect) {
  ThreadPoolExecutor pool(PoolOptions{.memory_limit = 1, .keep_descriptors = {1}});
  EXPECT_EQ(pool.submit([] { return std::string(1'000'000, 'x'); }).result().size(), 1'000'000U);
}

}  // namespace
}  // namespace isopool::test
