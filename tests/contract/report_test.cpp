#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <ctime>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "contract/harness.hpp"
#include "support/sanitized.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Reports, Executors);
CONTRACT_SUITE(IsolatedReports, IsolatingExecutors);

enum class Finale : std::uint8_t { answer, crash, hang };

// Returns the worker's index and pid.
std::pair<int, pid_t> consume(int milliseconds, std::size_t mebibytes, Finale finale, const Counter& done) {
  std::vector<char> memory(mebibytes << 20);
  for (std::size_t i = 0; i < memory.size(); i += 4096) static_cast<volatile char&>(memory[i]) = 1;
  const auto used = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  for (const auto end = used() + std::chrono::milliseconds(milliseconds); used() < end;) {
  }
  done.increment();
  if (finale == Finale::crash) std::abort();
  if (finale == Finale::hang) done.wait_for(1000);
  return {this_task::worker_index(), getpid()};
}
ISOPOOL_TASK(consume);

TYPED_TEST(Reports, DescribesASuccess) {
  TypeParam pool(2);
  const BusyWorkers others(pool, 1);
  const auto before = std::chrono::steady_clock::now();
  const auto future = pool.submit({.report = true}, consume, 20, 0U, Finale::answer, Counter::create());
  const TaskReport& report = future.report();
  EXPECT_EQ(report.task_name, "consume");
  EXPECT_FALSE(report.error);
  EXPECT_LE(before, report.submitted);
  EXPECT_LE(report.submitted, report.started);
  EXPECT_LE(report.started.value() + 19ms, report.finished);
  EXPECT_LE(report.finished, std::chrono::steady_clock::now());
  EXPECT_EQ(report.attempts, 1);
  EXPECT_EQ(std::pair(report.worker_index, report.pid), future.result());
  EXPECT_GE(report.cpu_time, 19ms);
  EXPECT_EQ(report.peak_memory == 0, (std::is_same_v<TypeParam, ThreadPoolExecutor>));
  EXPECT_TRUE(contains(pool.submit({.report = true}, [] {}).report().task_name, "DescribesASuccess"));
}

TYPED_TEST(Reports, DescribesFailuresAndWhatNeverRan) {
  TypeParam pool(1);
  const TaskReport thrown = pool.submit({.report = true}, fail, "no luck").report();
  EXPECT_TRUE(holds<std::runtime_error>(thrown.error, "no luck"));
  EXPECT_EQ(thrown.attempts, 1);

  const BusyWorkers busy(pool);
  const Future<int> cancelled = pool.submit({.report = true}, square, 1);
  EXPECT_THROW(static_cast<void>(cancelled.report(1ms)), TimeoutError);
  cancelled.cancel();
  const auto soon = std::chrono::steady_clock::now() + 5ms;
  const Future<int> late = pool.submit({.deadline = soon, .report = true}, square, 1);
  const Future<int> dependent = pool.submit({.capture_output = true}, square, after(late));
  EXPECT_TRUE(holds<CancelledError>(cancelled.report().error));
  EXPECT_TRUE(holds<TaskTimeout>(dependent.report().error));
  for (const Future<int>& future : {cancelled, late, dependent}) {
    const TaskReport& report = future.report();
    EXPECT_EQ(report.task_name, "square");
    EXPECT_EQ(report.attempts, 0);
    EXPECT_FALSE(report.started);
    EXPECT_LE(report.submitted, report.finished);
  }
}

TYPED_TEST(Reports, ThereIsNoneUnlessAskedFor) {
  TypeParam pool({.max_workers = 1, .on_task_done = [](const TaskReport&) {}});
  EXPECT_THROW(static_cast<void>(pool.submit(square, 1).report()), InvalidStateError);
  EXPECT_THROW(static_cast<void>(Promise<int>().future().report()), InvalidStateError);
  for (const auto& item : pool.map(square, numbers(2)).outcomes())
    EXPECT_THROW(static_cast<void>(item.report()), InvalidStateError);
}

TYPED_TEST(Reports, EachItemOfAMapHasItsOwn) {
  TypeParam pool(2);
  auto task = ScriptedSquare::create();
  task.throws = 13;
  std::vector<Outcome<int>> items;
  for (auto& item : pool.map({.task = {.report = true}, .chunk_size = 8}, task, numbers(40)).outcomes())
    items.push_back(item);
  ASSERT_EQ(items.size(), 40U);
  for (const Outcome<int>& item : items) {
    EXPECT_EQ(item.report().error, item.exception());
    EXPECT_EQ(item.report().attempts, 1);
    EXPECT_TRUE(contains(item.report().task_name, "ScriptedSquare"));
    EXPECT_TRUE(item.index() % 8 == 0 || items[item.index() - 1].report().finished <= item.report().finished);
  }
}

TYPED_TEST(Reports, OnTaskDoneGetsAllOneAtATimeBeforeShutdownReturns) {
  std::atomic<int> inside = 0;
  std::multiset<std::string> seen;
  TypeParam pool({.max_workers = 3, .on_task_done = [&](const TaskReport& report) {
                    EXPECT_EQ(++inside, 1);
                    seen.insert(report.task_name + (report.error ? " not ok" : ""));
                    --inside;
                  }});
  {
    const BusyWorkers busy(pool);
    EXPECT_TRUE(pool.submit(add, 1, 2).cancel());
  }
  for (const int n : numbers(500)) pool.submit(square, n);
  static_cast<void>(pool.map(square, numbers(3000)));
  pool.submit(square, after(pool.submit(fail, "first")));
  pool.shutdown();
  EXPECT_EQ(seen.size(), pool.stats().submitted);
  EXPECT_EQ(seen.count("square"), 3500U);
  for (const char* failure : {"add not ok", "fail not ok", "square not ok"})
    EXPECT_EQ(seen.count(failure), 1U);
}

TYPED_TEST(Reports, ASlowOnTaskDoneHoldsUpNoItem) {
  const Gate gate = Gate::create();
  TypeParam pool({.max_workers = 1, .on_task_done = [&](const TaskReport& /*report*/) { gate.pass(); }});
  EXPECT_EQ(read_all(pool.map({.timeout = patience / 2, .chunk_size = 10}, square, numbers(30))),
            squares(30));
  gate.open();
}

TYPED_TEST(Reports, OnTaskDoneMayUseThePool) {
  std::atomic<TypeParam*> self = nullptr;
  int calls = 0;
  TypeParam pool({.max_workers = 1, .on_task_done = [&](const TaskReport& /*report*/) {
                    if (++calls == 3) return self.load()->shutdown();
                    self.load()->submit({.deadline = std::chrono::steady_clock::now()}, square, 1);
                  }});
  self = &pool;
  pool.submit(square, 1);
  while (!thrown_by([&] { static_cast<void>(pool.map(square, numbers(0))); })) std::this_thread::yield();
  pool.shutdown();
  EXPECT_EQ(calls, 3);
}

TYPED_TEST(IsolatedReports, CostsAreThoseOfOneTaskHoweverItEnds) {
  constexpr std::size_t mib = 1 << 20;
  TypeParam pool(1);
  const BusyWorkers others(pool, 1);
  const auto run = [&](int milliseconds, std::size_t mebibytes, Finale finale) {
    const Counter done = Counter::create();
    const auto future = pool.submit({.report = true}, consume, milliseconds, mebibytes, finale, done);
    done.wait_for(1);
    if (finale == Finale::hang) future.kill();
    return future.report();
  };
  const std::size_t base = run(0, 0, Finale::answer).peak_memory;
  for (const Finale finale : {Finale::answer, Finale::crash, Finale::hang}) {
    const TaskReport large = run(100, 64, finale);
    EXPECT_GE(large.cpu_time, 99ms);
    EXPECT_GE(large.peak_memory, base + (56 * mib));
    EXPECT_EQ(large.attempts, 1);
  }
#ifndef ISOPOOL_TEST_SANITIZED  // A sanitizer holds on to freed memory.
  SKIP_IN_SANDBOX("a sandbox starts no process");
  for (const Finale finale : {Finale::answer, Finale::crash, Finale::hang}) {
    // The kernel's figures at a death include this task and its child.
    const auto with_child = [](const Counter& done) {
      const std::vector<char> memory(64 * mib, 1);
      consume(100, 0, Finale::answer, done);
      return std::system("true") + memory.back();  // NOLINT(cert-env33-c)
    };
    const TaskReport large = pool.submit({.report = true}, with_child, Counter::create()).report();
    const TaskReport small = run(0, 0, finale);
    EXPECT_EQ(small.pid, large.pid);
    EXPECT_LT(small.cpu_time, large.cpu_time);
    EXPECT_GT(small.peak_memory, 0U);
    EXPECT_LT(small.peak_memory, base + (32 * mib));
  }
#endif
}

TYPED_TEST(IsolatedReports, CountsEveryAttempt) {
  TypeParam pool(1);
  const auto future =
      pool.submit({.retries = 2, .report = true}, consume, 0, 0U, Finale::crash, Counter::create());
  EXPECT_EQ(future.report().attempts, 3);
  EXPECT_EQ(future.report().pid, caught_as<WorkerCrashed>(future.report().error).pid());
}

TYPED_TEST(Reports, EachActorHasATrackOfItsOwnInATimeline) {
  Timeline timeline;
  std::set<std::uint64_t> serials;
  {
    TypeParam pool({.max_workers = 1, .on_task_done = timeline.recorder()});
    serials.insert(pool.submit({.report = true}, square, 2).report().actor_serial);
    for (int made = 0; made != 2; ++made) {
      const auto actor = pool.template make_actor<std::string>();
      serials.insert(actor.call({.report = true}, [](const std::string&) {}).report().actor_serial);
    }
  }
  ASSERT_EQ(serials.size(), 3U);
  EXPECT_EQ(serials.erase(0), 1U);
  std::ostringstream trace;
  timeline.write_trace(trace);
  for (const std::uint64_t serial : serials)
    EXPECT_TRUE(contains(trace.str(), "\"actor " + std::to_string(serial) + '"'));
}

}  // namespace
}  // namespace isopool::test
