// What a worker inherits from the program: memory, locks, pools and output.

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <thread>

#include "kit/fault_test.hpp"
#include "kit/scratch_file.hpp"

// What GCC turns `#pragma omp parallel` into. Calling it tests GCC's runtime, which is the one that a fork
// leaves waiting for threads that are gone, whichever compiler builds this file.
extern "C" void GOMP_parallel(void (*region)(void*), void* data, unsigned threads, unsigned flags);

namespace faults {
namespace {

// State of the host that tasks reach without being handed it.
struct HostState {
  int setting = 0;
  std::mutex mutex;
  ProcessPool* process_pool = nullptr;
  ThreadPool* thread_pool = nullptr;
  const IntFuture* future = nullptr;
  std::FILE* log = nullptr;
};

HostState& host_state() {
  static HostState state;
  return state;
}

int read_setting() { return host_state().setting; }
ISOPOOL_TASK(read_setting);

void set_setting_to_nine() { host_state().setting = 9; }
ISOPOOL_TASK(set_setting_to_nine);

int count_calls_on_this_thread() {
  thread_local int calls = 0;
  return ++calls;
}
ISOPOOL_TASK(count_calls_on_this_thread);

void replace_the_worker(ProcessPool& pool) {
  EXPECT_EQ(outcome(pool.submit(die, Death::null_write)), by_signal(SIGSEGV));
}

using WorkerView = FaultTest;

TEST_F(WorkerView, MemoryIsAsAtConstructionInReplacementsToo) {
  host_state().setting = 1;
  ProcessPool pool(1);
  host_state().setting = 2;
  EXPECT_EQ(outcome(pool.submit(read_setting)), "1");
  pool.submit(set_setting_to_nine).result();
  replace_the_worker(pool);
  EXPECT_EQ(outcome(pool.submit(read_setting)), "1");
  EXPECT_EQ(read_setting(), 2);
}

TEST_F(WorkerView, ThreadLocalsStartFresh) {
  count_calls_on_this_thread();
  ProcessPool pool(1);
  EXPECT_EQ(outcome(pool.submit(count_calls_on_this_thread)), "1");
}

int threads_in_a_parallel_region() {
  std::atomic<int> threads = 0;
  GOMP_parallel([](void* count) { ++*static_cast<std::atomic<int>*>(count); }, &threads, 3, 0);
  return threads;
}
ISOPOOL_TASK(threads_in_a_parallel_region);

TEST_F(WorkerView, OpenMpWorksAfterTheHostUsedIt) {
  in_host_process([] {
    EXPECT_EQ(threads_in_a_parallel_region(), 3);
    ProcessPool pool(1);
    EXPECT_EQ(outcome(pool.submit(threads_in_a_parallel_region)), "3");
  });
}

TEST_F(WorkerView, ExitHandlersAndStaticDestructorsOfTheHostNeverRun) {
  struct Witness {
    ~Witness() { board().host_code_runs.add(); }
  };
  in_host_process([] {
    static const Witness witness;
    ASSERT_EQ(std::atexit([] { board().host_code_runs.add(); }), 0);
    ASSERT_EQ(std::at_quick_exit([] { board().host_code_runs.add(); }), 0);
    ProcessPool pool(PoolOptions{.max_workers = 1, .max_tasks_per_worker = 1});
    for (const Death death : {Death::exit_0, Death::exit_3, Death::exit_3_on_another_thread,
                              Death::quick_exit_3, Death::underscore_exit_3, Death::thread_exit}) {
      EXPECT_PRED1(is_crash, outcome(pool.submit(die, death)));
      EXPECT_EQ(board().host_code_runs.value(), 0) << "death " << static_cast<int>(death);
    }
    EXPECT_EQ(outcome(pool.submit(echo, 1)), "1");
    pool.shutdown();
    EXPECT_EQ(board().host_code_runs.value(), 0);
  });
}

// What reaches standard output when the host and a task both `print` without flushing and the next task
// crashes.
template <void (*print)(const char*)>
std::string output_around_a_crash(const std::function<void(int)>& prepare) {
  const ScratchFile output;
  in_host_process([&] {
    dup2(output.descriptor(), STDOUT_FILENO);
    prepare(output.descriptor());
    print("host ");
    ProcessPool pool(1);
    pool.submit([] { print("task "); }).result();
    replace_the_worker(pool);
    EXPECT_EQ(outcome(pool.submit(die, Death::exit_0)), "exit 0");
    pool.submit([] { print("last"); }).result();
  });
  return output.text();
}

void print_with_stdio(const char* text) { static_cast<void>(std::fputs(text, stdout)); }
void print_with_iostream(const char* text) { std::cout << text; }
void print_to_log(const char* text) { static_cast<void>(std::fputs(text, host_state().log)); }

TEST_F(WorkerView, UnflushedStdioAppearsOnce) {
  EXPECT_EQ(output_around_a_crash<print_with_stdio>([](int) {}), "host task last");
}

TEST_F(WorkerView, UnflushedIostreamWithItsOwnBufferAppearsOnce) {
  const auto unsync = [](int) { std::ios::sync_with_stdio(false); };
  EXPECT_EQ(output_around_a_crash<print_with_iostream>(unsync), "host task last");
}

TEST_F(WorkerView, UnflushedOutputOfTheHostToAFileAppearsOnce) {
  const ScratchFile output;
  in_host_process([&] {
    host_state().log = fdopen(output.descriptor(), "w");
    print_to_log("host ");
    ProcessPool pool(2);
    EXPECT_EQ(outcome(pool.submit(die, Death::exit_0)), "exit 0");
    pool.submit([] { print_to_log("task"); }).result();
  });
  EXPECT_EQ(output.text(), "taskhost ");  // The host's buffer is its own, and is written as it exits.
}

using NestedPool = FaultTest;

TEST_F(NestedPool, TaskMakesPoolsOfItsOwn) {
  const auto use_own_pools = [] {
    ProcessPool processes(2);
    ThreadPool threads(2);
    const std::string crashed = outcome(processes.submit(die, Death::exit_3));
    return crashed + ", " + outcome(processes.submit(echo, 1)) + ", " + outcome(threads.submit(echo, 2));
  };
  EXPECT_EQ(ProcessPool(1).submit(use_own_pools).result(), "exit 3, 1, 2");
  EXPECT_EQ(ThreadPool(1).submit(use_own_pools).result(), "exit 3, 1, 2");
}

TEST_F(NestedPool, EndsWithTheTaskThatMadeIt) {
  ProcessPool pool(1);
  const IntFuture outer = pool.submit([] {
    ProcessPool inner(1);
    board().descendant = inner.worker_pids().at(0);
    return inner.submit(spin_with_signals_blocked).result();
  });
  board().started.wait_for(1);
  EXPECT_TRUE(outer.kill());
  EXPECT_TRUE(eventually([] { return is_gone(board().descendant); }));
}

TEST_F(NestedPool, InheritedPoolIsAClearError) {
  ProcessPool processes(1);
  ThreadPool threads(1);
  host_state().process_pool = &processes;
  host_state().thread_pool = &threads;
  ProcessPool pool(1);
  for (const IntFuture& future :
       {pool.submit([] { return host_state().process_pool->submit(echo, 1).result(); }),
        pool.submit([] { return host_state().thread_pool->submit(echo, 1).result(); })}) {
    EXPECT_EQ(outcome(future), "InvalidStateError");
    EXPECT_TRUE(contains(message_of(future.exception()), "process"));
  }
  EXPECT_EQ(outcome(processes.submit(echo, 2)), "2");
}

TEST_F(NestedPool, InheritedFutureIsReadableOnlyIfItHadFinished) {
  const auto read_future = [] { return host_state().future->result(); };
  const auto wait_for_future = [] {
    return static_cast<int>(isopool::wait(std::vector{*host_state().future}).done.size());
  };
  ProcessPool first(1);
  const IntFuture future = first.submit(hold);
  host_state().future = &future;
  EXPECT_EQ(outcome(ProcessPool(1).submit(read_future)), "InvalidStateError");
  EXPECT_EQ(outcome(ProcessPool(1).submit(wait_for_future)), "InvalidStateError");

  board().released.add();
  EXPECT_EQ(outcome(future), "0");
  EXPECT_EQ(outcome(ProcessPool(1).submit(read_future)), "0");
}

TEST_F(NestedPool, CopyInAForkOfTheHostIsRefusedAndItsEndHarmsNothing) {
  std::optional<ProcessPool> pool(std::in_place, 1);
  const pid_t worker = pool->submit(own_pid).result();
  in_host_process([&] {
    EXPECT_EQ(describe(thrown_by([&] { static_cast<void>(pool->submit(echo, 1)); })), "InvalidStateError");
    pool.reset();
  });
  EXPECT_EQ(pool->submit(own_pid).result(), worker);
}

using EarlyForkServer = FaultTest;

TEST_F(EarlyForkServer, WorkersNeverInheritALockThatAThreadKeepsTaking) {
  const auto lock_then_crash = [] {
    const std::scoped_lock lock(host_state().mutex);
    return die(Death::null_write);
  };
  isopool::ForkServer server;
  const std::jthread locker([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const std::scoped_lock lock(host_state().mutex);
      board().started.add();
      std::this_thread::sleep_for(1ms);
    }
  });
  board().started.wait_for(1);
  ProcessPool pool(PoolOptions{.max_workers = 2, .fork_server = &server});
  for (int crash = 0; crash < 100; ++crash)
    ASSERT_EQ(outcome(pool.submit(lock_then_crash)), by_signal(SIGSEGV));
}

TEST_F(EarlyForkServer, ServesSeveralPoolsTheMemoryOfItsOwnMoment) {
  host_state().setting = 1;
  isopool::ForkServer server;
  host_state().setting = 2;
  const PoolOptions options{.max_workers = 1, .fork_server = &server};
  ProcessPool lasting(options);
  EXPECT_EQ(outcome(ProcessPool(options).submit(read_setting)), "1");
  replace_the_worker(lasting);
  EXPECT_EQ(outcome(lasting.submit(read_setting)), "1");
}

TEST_F(EarlyForkServer, TakesOnlyATaskAsInitializer) {
  isopool::ForkServer server;
  ProcessPool pool(PoolOptions{.max_workers = 1, .initializer = set_setting_to_nine, .fork_server = &server});
  EXPECT_EQ(outcome(pool.submit(read_setting)), "9");

  const int captured = getpid();
  const PoolOptions options{.initializer = [captured] { host_state().setting = captured; },
                            .fork_server = &server};
  EXPECT_THROW(ProcessPool{options}, std::invalid_argument);
}

TEST_F(EarlyForkServer, DestroyedBeforeItsPoolHangsNothing) {
  std::optional<isopool::ForkServer> server(std::in_place);
  ProcessPool pool(PoolOptions{.max_workers = 1, .fork_server = &*server});
  const IntFuture future = pool.submit(hold);
  board().started.wait_for(1);
  server.reset();
  board().released.add();
  const std::string result = outcome(future);
  EXPECT_TRUE(result == "0" || result == "BrokenExecutor") << result;
}

}  // namespace
}  // namespace faults
