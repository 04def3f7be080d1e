// The clean-up that a worker runs when it ends in order.

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "kit/fault_test.hpp"
#include "kit/scratch_file.hpp"

namespace faults {
namespace {

enum CleanUp : std::uint8_t { of_thread_local, of_key, of_static, of_atexit, of_host };

struct RecordsItsEnd {
  CleanUp id;
  ~RecordsItsEnd() { board().record_run(id); }
};

void arrange_every_clean_up() {
  thread_local const RecordsItsEnd per_thread{of_thread_local};
  static const RecordsItsEnd per_process{of_static};
  static pthread_key_t key;
  pthread_key_create(&key, [](void*) { board().record_run(of_key); });
  pthread_setspecific(key, &key);
  static_cast<void>(std::atexit([] { board().record_run(of_atexit); }));
}

std::vector<int> clean_up_counts() {
  return {board().runs(of_thread_local), board().runs(of_key), board().runs(of_static),
          board().runs(of_atexit)};
}

void hold_at_exit() {
  static_cast<void>(std::atexit([] { hold(); }));
}

thread_local std::ofstream rows;

using WorkerExit = FaultTest;

TEST_F(WorkerExit, BufferedOutputSurvivesShutdown) {
  const ScratchFile file;
  const auto open_rows = [&] { rows.open("/proc/self/fd/" + std::to_string(file.descriptor())); };
  ProcessPool pool(PoolOptions{.max_workers = 1, .initializer = open_rows});
  pool.map([](int id) { rows << id << '\n'; }, first_ids(100)).wait();
  pool.shutdown();
  EXPECT_EQ(std::ranges::count(file.text(), '\n'), 100);
}

TEST_F(WorkerExit, RunsItsOwnCleanUpAndNotTheHosts) {
  in_host_process([] {
    static const RecordsItsEnd hosts{of_host};
    ASSERT_EQ(std::atexit([] { board().record_run(of_host); }), 0);
    ProcessPool(1).submit([] { arrange_every_clean_up(); }).result();
  });
  EXPECT_EQ(clean_up_counts(), std::vector(4, 1));
  EXPECT_EQ(board().runs(of_host), 0);
}

bool load_library(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW) != nullptr; }
ISOPOOL_TASK(load_library);

TEST_F(WorkerExit, ItsLibrariesRunTheirDestructorsBeforeThoseThatTheyNeed) {
  EXPECT_EQ(written_to(STDOUT_FILENO,
                       [] {
                         ProcessPool(1).submit(load_library, ISOPOOL_NEEDING_LIBRARY).result();
                         ProcessPool(1)
                             .map(load_library, std::vector{ISOPOOL_NEEDED_LIBRARY, ISOPOOL_NEEDING_LIBRARY})
                             .wait();
                       }),
            "2121");
}

TEST_F(WorkerExit, LibraryOfTheHostRunsNoDestructor) {
  EXPECT_EQ(written_to(STDOUT_FILENO,
                       [] {
                         ASSERT_TRUE(load_library(ISOPOOL_NEEDED_LIBRARY));
                         ProcessPool(1).submit(load_library, ISOPOOL_NEEDING_LIBRARY).result();
                       }),
            "2");
}

TEST_F(WorkerExit, CleanUpThatIsCutShortIsReported) {
  const auto report_of = [](auto arrange, bool kills) {
    return written_to(STDERR_FILENO, [&] {
      ProcessPool pool(1);
      arrange(pool);
      pool.shutdown({.wait = false});
      if (kills) board().started.wait_for(board().record_run(100));
      pool.shutdown({.kill_running = kills});
    });
  };
  struct Hangs {
    ~Hangs() { hold(); }
  };
  struct Crashes {
    ~Crashes() { std::abort(); }
  };
  EXPECT_EQ(
      report_of([](ProcessPool& pool) { pool.make_actor<RecordsItsEnd>(of_static).ready().result(); }, false),
      "");
  EXPECT_TRUE(
      contains(report_of([](ProcessPool& pool) { pool.submit([] { hold_at_exit(); }).result(); }, true),
               "isopool: a worker's clean-up was cut short"));
  EXPECT_TRUE(contains(
      report_of([](ProcessPool& pool) { pool.submit([] { static const Crashes made; }).result(); }, false),
      "SIGABRT"));
  EXPECT_TRUE(contains(report_of([](ProcessPool& pool) { pool.make_actor<Hangs>().ready().result(); }, true),
                       "was killed by shutdown({.kill_running = true})"));
  EXPECT_TRUE(
      contains(report_of([](ProcessPool& pool) { pool.make_actor<Crashes>().ready().result(); }, false),
               "isopool: an actor's destructor was cut short"));
}

TEST_F(WorkerExit, EachRecycledWorkerCleansUp) {
  ProcessPool pool(PoolOptions{.max_workers = 1, .max_tasks_per_worker = 1});
  for (int i = 0; i < 3; ++i) pool.submit([] { arrange_every_clean_up(); }).result();
  pool.shutdown();
  EXPECT_EQ(clean_up_counts(), std::vector(4, 3));
}

TEST_F(WorkerExit, IdleWorkerCleansUpUnderKillRunning) {
  ProcessPool pool(1);
  pool.submit([] { arrange_every_clean_up(); }).result();
  pool.shutdown({.kill_running = true});
  EXPECT_EQ(clean_up_counts(), std::vector(4, 1));
}

TEST_F(WorkerExit, CrashingCleanUpFailsNoTask) {
  const auto initializer = [] { static_cast<void>(std::atexit([] { answer_or_crash(100, true); })); };
  ProcessPool pool(PoolOptions{.max_workers = 1, .initializer = initializer, .max_tasks_per_worker = 1});
  for (const int id : first_ids(8)) EXPECT_EQ(outcome(pool.submit(answer, id)), answered(id));
  pool.shutdown();
  EXPECT_GE(board().runs(100), 8);
  EXPECT_EQ(pool.stats().crashes, 0U);
}

TEST_F(WorkerExit, ReplacementStartsOnceAHangingPredecessorIsKilled) {
  ProcessPool pool(PoolOptions{.max_workers = 1, .max_tasks_per_worker = 1});
  const pid_t first = pool.submit([] { return hold_at_exit(), getpid(); }).result();
  board().started.wait_for(1);
  EXPECT_TRUE(pool.submit([](pid_t pid) { return is_gone(pid); }, first).result());
  EXPECT_EQ(pool.stats().crashes, 0U);
}

TEST_F(WorkerExit, HangingCleanUpIsKilledAtShutdown) {
  ProcessPool pool(1);
  const pid_t worker = pool.submit([] { return hold_at_exit(), getpid(); }).result();
  pool.shutdown({.wait = false});
  board().started.wait_for(1);
  pool.shutdown({.kill_running = true});
  EXPECT_TRUE(is_gone(worker));
}

TEST_F(WorkerExit, StoppedWorkerCleansUpAtShutdown) {
  ProcessPool pool(1);
  const pid_t worker = pool.submit([] { return arrange_every_clean_up(), getpid(); }).result();
  ASSERT_EQ(kill(worker, SIGSTOP), 0);
  ASSERT_TRUE(eventually([&] { return status_field(worker, "State").starts_with('T'); }));
  pool.shutdown();
  EXPECT_EQ(clean_up_counts(), std::vector(4, 1));
}

}  // namespace
}  // namespace faults
