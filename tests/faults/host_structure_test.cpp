// Pools and tasks that live in awkward places of the program.

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <optional>
#include <thread>

#include "kit/fault_test.hpp"
#include "kit/scratch_file.hpp"

namespace faults {
namespace {

using HostStructure = FaultTest;

TEST_F(HostStructure, TwoPoolsEndInEitherOrder) {
  for (const bool older_first : {true, false}) {
    auto older = std::make_unique<ProcessPool>(2);
    auto newer = std::make_unique<ProcessPool>(2);
    (older_first ? older : newer).reset();
    ProcessPool& survivor = older_first ? *newer : *older;
    EXPECT_EQ(outcome(survivor.submit(die, Death::null_write)), by_signal(SIGSEGV));
    EXPECT_EQ(outcome(survivor.submit(echo, 1)), "1");
  }
}

TEST_F(HostStructure, PoolOutlivesTheThreadThatMadeIt) {
  std::unique_ptr<ProcessPool> pool;
  std::thread([&] { pool = std::make_unique<ProcessPool>(1); }).join();
  EXPECT_EQ(outcome(pool->submit(die, Death::null_write)), by_signal(SIGSEGV));
  EXPECT_EQ(outcome(pool->submit(echo, 1)), "1");
}

// Each fork happens while other threads are inside the library, and perhaps hold its locks.
TEST_F(HostStructure, ThreadsMakeAndEndPoolsAtOnce) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (const int round : first_ids(15)) {
        ProcessPool pool(1);
        EXPECT_EQ(outcome(pool.submit(die, Death::exit_3)), "exit 3");
        EXPECT_EQ(outcome(pool.submit(answer_or_suffer, round, Mishap::exception)), "mishap");
        EXPECT_EQ(outcome(pool.submit(echo, round)), std::to_string(round));
      }
    });
  }
}

constinit std::optional<isopool::Future<int>>* dropped_before_a_fork = nullptr;

// Registered before the library's own handler, as a shared library's would be, so it runs after that one.
[[gnu::constructor(101)]] void drop_a_future_before_forks() {
  pthread_atfork(
      [] {
        if (dropped_before_a_fork != nullptr) dropped_before_a_fork->reset();
      },
      nullptr, nullptr);
}

TEST_F(HostStructure, ForkHandlerMayDropAFuture) {
  in_host_process([] {
    std::optional future = ProcessPool(1).submit(echo, 1);
    dropped_before_a_fork = &future;
    ProcessPool pool(1);
    dropped_before_a_fork = nullptr;
    EXPECT_FALSE(future.has_value());
    EXPECT_EQ(outcome(pool.submit(echo, 2)), "2");
  });
}

std::string output_of_static_pools(const char* ending) {
  const ScratchFile output;
  in_host_process([&] {
    dup2(output.descriptor(), STDOUT_FILENO);
    execl(ISOPOOL_STATIC_POOLS_PROGRAM, ISOPOOL_STATIC_POOLS_PROGRAM, ending, nullptr);
    FAIL() << "cannot run " ISOPOOL_STATIC_POOLS_PROGRAM;
  });
  EXPECT_TRUE(orphans_end_within(1s));
  return output.text();
}

TEST_F(HostStructure, GlobalAndStaticPoolsWorkAndFinishTheirTasksAfterMain) {
  EXPECT_EQ(output_of_static_pools("return"), "global 4\nstatic 9\nthreads 16\nlate 25\n");
}

TEST_F(HostStructure, ATaskThatUsesItsOwnGlobalOrStaticPoolIsRefused) {
  EXPECT_EQ(output_of_static_pools("recursion"),
            "global 4\nstatic 9\nthreads 16\nrefused\nrefused\nlate 25\n");
}

TEST_F(HostStructure, ExitWaitsForNoUnreadStreamAndNoPromise) {
  EXPECT_EQ(output_of_static_pools("unfinished"), "global 4\nstatic 9\nthreads 16\ncancelled\ncancelled\n");
}

TEST_F(HostStructure, WorkersOfAPoolThatAStaticDestructorMakesCanExit) {
  EXPECT_EQ(output_of_static_pools("destructor"), "global 4\nstatic 9\nthreads 16\nexited 1\ncleaned up\n");
}

TEST_F(HostStructure, ExitWithALocalPoolAliveLeavesNothing) {
  EXPECT_EQ(output_of_static_pools("exit"), "global 4\nstatic 9\nthreads 16\nlate 25\n");
}

TEST_F(HostStructure, TaskFromALibraryLoadedLaterIsAClearError) {
  in_host_process([] {
    ProcessPool earlier(1);
    void* library = dlopen(ISOPOOL_LATE_LIBRARY, RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    const auto negate = reinterpret_cast<int (*)(int)>(dlsym(library, "late_negate"));

    const auto error = thrown_by([&] { static_cast<void>(earlier.submit(negate, 1)); });
    EXPECT_EQ(describe(error), "UnregisteredTask");
    EXPECT_TRUE(contains(message_of(error), "loaded"));
    EXPECT_EQ(outcome(earlier.submit(echo, 1)), "1");
    EXPECT_EQ(outcome(ProcessPool(1).submit(negate, 1)), "-1");
  });
}

}  // namespace
}  // namespace faults
