// What services and reports do to the program's streams, descriptors and processes.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <iterator>

#include "kit/fault_test.hpp"
#include "support/scratch.hpp"
#include "support/system_calls.hpp"

namespace faults {
namespace {

using Service = FaultTest;

constexpr TaskOptions with_output{.capture_output = true};

void say(const std::string& text) { std::cout << text << '\n'; }
ISOPOOL_TASK(say);

TEST_F(Service, CapturedOutputAloneStaysOutOfTheProgramsStreams) {
  const std::string path = isopool::test::scratch_path();
  in_host_process([&] {
    ASSERT_NE(std::freopen(path.c_str(), "w", stdout), nullptr);
    std::ios::sync_with_stdio(false);
    ProcessPool pool(1);
    pool.submit(say, "before");
    EXPECT_EQ(pool.submit(with_output, say, "hidden").report().output, "hidden\n");
    pool.submit(say, "after");
    const auto crash = [] { say("last words"), std::abort(); };
    EXPECT_EQ(pool.submit(with_output, crash).report().output, "last words\n");
  });
  std::ifstream file(path);
  EXPECT_EQ(std::string(std::istreambuf_iterator(file), {}), "before\nafter\n");
}

TEST_F(Service, CaptureWorksInADaemonWithNoStandardStreams) {
  in_host_process([] {
    const int saved = fcntl(STDOUT_FILENO, F_DUPFD, 3);
    close(STDOUT_FILENO);
    prctl(PR_SET_DUMPABLE, 0);
    {
      ProcessPool pool(1);
      EXPECT_EQ(pool.submit(with_output, say, "heard").report().output, "heard\n");
      EXPECT_EQ(pool.submit([] { return write(STDOUT_FILENO, "x", 1) < 0 ? errno : 0; }).result(), EBADF);
    }
    dup2(saved, STDOUT_FILENO);
    close(saved);
  });
}

TEST_F(Service, WithNoDescriptorForItsOutputOnlyThatTaskFails) {
  in_host_process([] {
    ProcessPool pool(1);
    EXPECT_EQ(outcome(pool.submit(echo, 1)), "1");
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit none{3, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
    const std::exception_ptr error = pool.submit(with_output, answer, 0).exception();
    setrlimit(RLIMIT_NOFILE, &limit);
    EXPECT_TRUE(isopool::test::holds<std::system_error>(error, "capture a task's output"));
    EXPECT_EQ(board().runs(0), 0);
    EXPECT_EQ(pool.submit(with_output, say, "now").report().output, "now\n");
  });
}

TEST_F(Service, EndlessPrintingCostsBoundedMemoryAndDelaysNoTimeout) {
  ProcessPool pool(2);
  const auto babble = [] {
    const std::string block(mebibyte / 16, 'x');
    for (int blocks = 1; write(STDERR_FILENO, block.data(), block.size()) > 0; ++blocks) {
      if (blocks == 16 * 200) board().started.add();
    }
  };
  const std::size_t before = status_bytes(getpid(), "RssAnon");
  const auto endless = pool.submit(with_output, babble);
  board().started.wait_for(1);
  EXPECT_EQ(outcome(pool.submit({.timeout = 1ms}, hold)), "TaskTimeout");
#ifndef ISOPOOL_TEST_SANITIZED
  EXPECT_LT(status_bytes(getpid(), "RssAnon"), before + (32 * mebibyte));
#endif
  static_cast<void>(before);
  endless.kill();
  EXPECT_EQ(endless.report().error_output.size(), mebibyte);
}

TEST_F(Service, IdleAndSurplusWorkersAreGoneAndOneComesBack) {
  ProcessPool resized(4);
  resized.resize(1);
  EXPECT_TRUE(eventually([&] { return resized.worker_pids().size() == 1; }));

  ProcessPool idle(PoolOptions{.max_workers = 4, .idle_timeout = 5ms});
  EXPECT_TRUE(eventually([&] { return idle.worker_pids().empty(); }));
  EXPECT_EQ(outcome(idle.submit(echo, 1)), "1");
  EXPECT_TRUE(eventually([&] { return idle.worker_pids().empty(); }));
  EXPECT_EQ(idle.stats().workers_started, 5U);
}

TEST_F(Service, ARequestAloneEndsTheWorkers) {
  ProcessPool processes(2);
  ThreadPool threads(2);
  const std::vector<pid_t> workers{processes.submit(own_pid).result(),
                                   threads.submit(isopool::test::own_thread_id).result()};
  EXPECT_TRUE(eventually([&] { return std::ranges::all_of(workers, is_asleep); }));
  processes.request_shutdown();
  threads.request_shutdown();
  EXPECT_TRUE(eventually([&] { return std::ranges::all_of(workers, is_gone); }));
}

template <class Pool>
class SignalledShutdown : public FaultTest {};
TYPED_TEST_SUITE(SignalledShutdown, BothPools, );

TYPED_TEST(SignalledShutdown, MayInterruptAnyCallOfThePool) {
  in_host_process([] {
    static std::atomic<TypeParam*> target;
    for (int round = 0; round != 40; ++round) {
      TypeParam pool(2);
      target = &pool;
      static_cast<void>(std::signal(SIGALRM, [](int) {
        if (TypeParam* const running = target) running->request_shutdown({.cancel_futures = true});
      }));
      const itimerval ticks{{0, 100}, {0, 100 + (round * 37)}};
      setitimer(ITIMER_REAL, &ticks, nullptr);
      std::vector<IntFuture> futures;
      const auto refusal = thrown_by([&] {
        for (;;) futures.push_back(pool.submit(echo, static_cast<int>(pool.stats().submitted)));
      });
      EXPECT_EQ(describe(refusal), "ShutdownError");
      for (int id = 0; const IntFuture& future : futures) {
        const std::string result = outcome(future);
        ASSERT_TRUE(result == std::to_string(id++) || result == "CancelledError") << result;
      }
      pool.shutdown();
      const itimerval off{};
      setitimer(ITIMER_REAL, &off, nullptr);
      target = nullptr;
    }
  });
}

}  // namespace
}  // namespace faults
