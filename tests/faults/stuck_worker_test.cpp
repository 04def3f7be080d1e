// Workers whose threads can never go on, and what a time limit counts and tells.

#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <mutex>
#include <thread>

#include "kit/fault_test.hpp"
#include "support/sanitized.hpp"

namespace faults {

// Outside the unnamed namespace, so that a stack trace has its name.
[[gnu::noinline]] int wait_for_nobody() {
  std::promise<int> never_set;
  return never_set.get_future().get();
}

namespace {

using isopool::Deadlock;
using isopool::TaskTimeout;
using isopool::test::caught_as;
using isopool::test::holds;

using StuckWorker = FaultTest;

std::mutex logger_mutex;

TEST_F(StuckWorker, ALockThatWasHeldAtTheForkFailsOneTaskAndNamesTheCure) {
  std::unique_lock held(logger_mutex);
  isopool::ProcessPoolExecutor pool(1);
  held.unlock();
  const auto log = [](int id) {
    if (id == 2) const std::lock_guard lock(logger_mutex);
    return answer(id);
  };
  for (const auto& item : pool.map({.task = {.retries = 1}, .chunk_size = 5}, log, first_ids(5)).outcomes()) {
    EXPECT_TRUE(item.index() == 2 ? holds<Deadlock>(item.exception(), "StartMethod::spawn")
                                  : testing::AssertionResult(item.ok()));
  }
  EXPECT_EQ(pool.stats().workers_started, 2U);
}

#ifndef ISOPOOL_TEST_THREAD_SANITIZED  // It runs no signal handler in a worker that waits.
TEST_F(StuckWorker, TheErrorSaysWhereItWaitedAndATimeoutIsKept) {
  ProcessPool pool(3);
  const auto on_two_threads = [] { return std::async(std::launch::async, wait_for_nobody).get(); };
  const IntFuture alone = pool.submit([] { return wait_for_nobody() + 1; });
  const IntFuture together = pool.submit(on_two_threads);
  const IntFuture timed = pool.submit({.timeout = 1500ms}, [] { return wait_for_nobody() + 1; });
  EXPECT_TRUE(contains(caught_as<Deadlock>(alone.exception()).stack_trace(), "wait_for_nobody"));
  EXPECT_TRUE(holds<Deadlock>(together.exception()));
  EXPECT_TRUE(contains(caught_as<TaskTimeout>(timed.exception()).stack_trace(), "wait_for_nobody"));
}
#endif

TEST_F(StuckWorker, OneThatBlocksSignalsEndsWithNoTrace) {
  ProcessPool pool(2);
  const IntFuture stuck = pool.submit([] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    return wait_for_nobody();
  });
  const IntFuture timed = pool.submit({.timeout = 10ms}, spin_with_signals_blocked);
  EXPECT_EQ(caught_as<Deadlock>(stuck.exception()).stack_trace(), "");
  EXPECT_TRUE(holds<TaskTimeout>(timed.exception()));
  EXPECT_EQ(TaskTimeout("made by hand").stack_trace(), "");
}

TEST_F(StuckWorker, AnInitializerOrAnActorIsEndedToo) {
  ProcessPool stuck({.max_workers = 1, .initializer = [] { wait_for_nobody(); }});
  struct StuckAtTheEnd {
    StuckAtTheEnd() = default;
    StuckAtTheEnd(const StuckAtTheEnd&) = delete;
    StuckAtTheEnd& operator=(const StuckAtTheEnd&) = delete;
    ~StuckAtTheEnd() { wait_for_nobody(); }
  };
  EXPECT_TRUE(holds<isopool::BrokenExecutor>(stuck.submit(echo, 1).exception(), "waited for each other"));
  stuck.shutdown();
  EXPECT_TRUE(
      contains(written_to(STDERR_FILENO, [] { ProcessPool(1).make_actor<StuckAtTheEnd>().ready().result(); }),
               "waited for each other"));
}

#ifndef ISOPOOL_TEST_THREAD_SANITIZED  // It runs no signal handler in a worker that waits.
sem_t posted_by_handler;

int wait_for_signal(int signal) {
  sem_init(&posted_by_handler, 0, 0);
  static_cast<void>(std::signal(signal, [](int) { sem_post(&posted_by_handler); }));
  board().descendant = getpid();
  board().started.add();
  while (sem_wait(&posted_by_handler) != 0) {
  }
  return signal;
}

TEST_F(StuckWorker, AWaitThatSomethingElseCanEndIsLeftAlone) {
  ProcessPool pool(4);
  std::vector<IntFuture> futures;
  std::vector<std::pair<pid_t, int>> signals;
  for (const int signal : {SIGUSR1, SIGINT}) {  // the library has a handler of its own for the second
    futures.push_back(pool.submit([](int awaited) { return wait_for_signal(awaited); }, signal));
    board().started.wait_for(static_cast<int>(futures.size()));
    signals.emplace_back(board().descendant, signal);
  }
  futures.push_back(pool.submit(hold));  // in shared memory
  futures.push_back(pool.submit([] { return std::async(std::launch::async, hold).get(); }));
  EXPECT_TRUE(isopool::wait(futures, isopool::ReturnWhen::first_completed, 1500ms).done.empty());
  for (const auto& [worker, signal] : signals) kill(worker, signal);
  board().released.add();
  for (const IntFuture& future : futures) EXPECT_FALSE(future.exception());
}
#endif

#ifndef ISOPOOL_TEST_SANITIZED  // A sanitizer has a thread that wakes.
long wakeups_of_other_threads() {
  rusage all{};
  rusage own{};
  getrusage(RUSAGE_SELF, &all);
  getrusage(RUSAGE_THREAD, &own);
  return all.ru_nvcsw - own.ru_nvcsw;
}

TEST_F(StuckWorker, APoolThatIsIdleAfterALongTaskIsNotLookedAt) {
  ProcessPool pool(1);
  pool.submit([] { std::this_thread::sleep_for(900ms); }).result();
  EXPECT_TRUE(eventually([] {
    const long before = wakeups_of_other_threads();
    std::this_thread::sleep_for(1s);
    return wakeups_of_other_threads() == before;
  }));
}
#endif

struct SlowTable {
  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & milliseconds;
    if (Archive::is_loading::value) std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  }

  int milliseconds = 0;
};

TEST_F(StuckWorker, ATimeoutCountsTheTaskAndNotWhatAWorkerLoadsOnce) {
  ProcessPool pool({.max_workers = 1, .start_timeout = 2s});
  const TaskOptions options{.timeout = 400ms};
  const auto use = [](int id, Mishap mishap, const SlowTable& /*table*/) {
    return answer_or_suffer(id, mishap);
  };
  const auto table = isopool::broadcast(SlowTable{600});
  pool.map({.task = options}, use, first_ids(4), std::vector(4, Mishap::none), table).wait();
  EXPECT_TRUE(holds<TaskTimeout>(
      pool.submit(options, use, 4, Mishap::overrun, isopool::broadcast(SlowTable{1})).exception(),
      "its timeout"));
  EXPECT_TRUE(holds<TaskTimeout>(
      pool.submit(options, use, 5, Mishap::none, isopool::broadcast(SlowTable{100'000})).exception(),
      "start_timeout"));
}

}  // namespace
}  // namespace faults
