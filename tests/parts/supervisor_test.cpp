#include "process/supervisor.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "isopool/errors.hpp"
#include "support/checks.hpp"

namespace isopool::detail {
namespace {

using namespace std::chrono_literals;

constexpr int exit_1 = W_EXITCODE(1, 0);

/// A supervisor with a clock that moves only when told, and workers that do as the test says.
struct Script {
  explicit Script(const Supervisor::Policy& policy) : supervisor(policy) {}

  /// Waits for the next start.
  WorkerProcess& fork() {
    now = std::max(now, supervisor.next_start());
    const WorkerId id = supervisor.take_start(now).value();
    return supervisor.add(std::make_unique<WorkerProcess>(id, ParentMailbox::create_file()), now);
  }
  WorkerProcess& start() {
    WorkerProcess& worker = fork();
    supervisor.note_started(worker, 1, now);
    return worker;
  }
  WorkerProcess& serve() {
    WorkerProcess& worker = start();
    supervisor.note_ready(worker, 1, now);
    worker.has_begun_a_task = true;
    return worker;
  }
  void die(WorkerProcess& worker, int status) { static_cast<void>(supervisor.remove(worker, status, now)); }
  /// How many workers die so in their initializer before the pool breaks; `most` if it does not.
  int deaths_until_broken(int status, int most = 100) {
    int deaths = 0;
    for (; deaths != most && !supervisor.breakdown(); ++deaths) die(start(), status);
    return deaths;
  }
  void pass(Clock::duration time) { supervisor.enforce_deadlines(now += time); }

  Supervisor supervisor;
  Clock::time_point now = Clock::time_point(1h);
};

TEST(Supervisor, OnlyAHurriedCloseLimitsAnActorsDestructor) {
  Script script({.workers = 1});
  script.serve();
  script.supervisor.order_dedicated_worker();
  WorkerProcess& actor = script.serve();
  script.supervisor.dismiss(actor, script.now);
  script.supervisor.close(false, script.now);
  script.pass(24h);
  EXPECT_EQ(actor.kill_reason, KillReason::none);
  script.supervisor.close(true, script.now);
  script.pass(Supervisor::hurried_exit_limit);
  EXPECT_EQ(actor.kill_reason, KillReason::exit_timeout);
}

TEST(Supervisor, ForksTwoAtATimeUntilEverySlotIsFilled) {
  Script script({.workers = 3});
  WorkerProcess& first = script.fork();
  WorkerProcess& second = script.fork();
  EXPECT_EQ(script.supervisor.next_start(), never);
  script.supervisor.note_started(first, 1, script.now);
  EXPECT_EQ(script.start().id, (WorkerId{2, 2}));
  EXPECT_FALSE(script.supervisor.has_tried_all());
  script.supervisor.note_started(second, 2, script.now);
  EXPECT_TRUE(script.supervisor.has_tried_all());
  EXPECT_EQ(script.supervisor.next_start(), never);
}

TEST(Supervisor, ReplacesAWorkerThatServedAtOnceAndOnlyOnceItIsGone) {
  Script script({});
  WorkerProcess& worker = script.serve();
  script.supervisor.note_exiting(worker, script.now);
  EXPECT_EQ(script.supervisor.next_start(), never);
  script.die(worker, SIGSEGV);
  EXPECT_EQ(script.supervisor.take_start(script.now), (WorkerId{0, 1}));
}

TEST(Supervisor, AnySignalOfItsOwnGetsThreeTries) {
  for (const int status : {exit_1, SIGSEGV, SIGSYS, SIGTRAP, SIGUSR1, SIGTERM}) {
    EXPECT_EQ(Script({.has_initializer = true}).deaths_until_broken(status), 3) << status;
  }
}

TEST(Supervisor, KillsFromOutsideGetTwentyWithAnInitializerAndAnyNumberWithout) {
  EXPECT_EQ(Script({.has_initializer = true}).deaths_until_broken(SIGKILL), 20);
  Script script({});
  EXPECT_EQ(script.deaths_until_broken(SIGKILL), 100);
  EXPECT_EQ(script.supervisor.next_start() - script.now, 64ms);
}

TEST(Supervisor, WhileOneServesFailuresAreOnlyBackedOff) {
  Script script({.workers = 2, .has_initializer = true});
  WorkerProcess& serving = script.serve();
  EXPECT_EQ(script.deaths_until_broken(exit_1), 100);
  EXPECT_EQ(script.supervisor.next_start() - script.now, 2s);

  // Those failures do not count once it is gone.
  script.die(serving, SIGSEGV);
  EXPECT_LE(script.supervisor.next_start(), script.now);
  EXPECT_GE(script.deaths_until_broken(exit_1), 3);
  EXPECT_TRUE(test::holds<BrokenExecutor>(script.supervisor.breakdown(), "exited with code 1"));
}

TEST(Supervisor, AWorkerThatIsStillStartingDecidesWhetherThePoolBreaks) {
  Script script({.workers = 2, .has_initializer = true});
  WorkerProcess& slow = script.start();
  EXPECT_EQ(script.deaths_until_broken(exit_1, 3), 3);
  EXPECT_EQ(script.supervisor.next_start(), never);
  script.supervisor.note_ready(slow, 1, script.now);
  EXPECT_NE(script.supervisor.next_start(), never);
  EXPECT_FALSE(script.supervisor.breakdown());
}

TEST(Supervisor, AnInitializerThatOverrunsIsAFailedStart) {
  Script script({.has_initializer = true, .start_timeout = 1s});
  for (int attempt = 0; attempt != 3; ++attempt) {
    WorkerProcess& worker = script.start();
    script.pass(999ms);
    EXPECT_FALSE(script.supervisor.has_command());
    script.pass(1ms);
    EXPECT_EQ(script.supervisor.take_command().value().worker, worker.id);
    script.die(worker, SIGKILL);
  }
  EXPECT_TRUE(test::holds<BrokenExecutor>(script.supervisor.breakdown(), "start_timeout of 1 s"));
}

TEST(Supervisor, ATaskIsKilledAtItsDeadlineOnlyIfItIsStillRunning) {
  Script script({});
  WorkerProcess& worker = script.serve();
  script.supervisor.set_task_deadline(worker, RunState(RunState::Phase::running), script.now + 1s);
  EXPECT_EQ(script.supervisor.next_deadline(), script.now + 1s);
  script.pass(1s);
  EXPECT_EQ(worker.kill_reason, KillReason::none);
  EXPECT_EQ(script.supervisor.next_deadline(), never);

  script.supervisor.set_task_deadline(worker, worker.run_state().value(), script.now + 1s);
  script.pass(1s);
  EXPECT_EQ(worker.kill_reason, KillReason::task_timeout);
}

TEST(Supervisor, ClosingLetsAnInitializerFinishAndLimitsCleanUp) {
  Script script({.workers = 2, .has_initializer = true});
  const WorkerProcess& idle = script.serve();
  const WorkerProcess& initializing = script.start();
  script.supervisor.close(false, script.now);
  script.pass(Supervisor::exit_limit - 1ms);
  EXPECT_EQ(idle.kill_reason, KillReason::none);
  script.pass(1ms);
  EXPECT_EQ(idle.kill_reason, KillReason::exit_timeout);
  EXPECT_EQ(initializing.kill_reason, KillReason::none);
  script.supervisor.close(true, script.now);
  EXPECT_EQ(initializing.kill_reason, KillReason::cancelled);
}

TEST(Supervisor, AServerThatNeitherForksNorKillsIsStuck) {
  Script script({});
  script.fork();
  script.pass(Supervisor::fork_limit);
  EXPECT_TRUE(test::holds<BrokenExecutor>(script.supervisor.fork_error(), "fork handler"));
  EXPECT_FALSE(script.supervisor.take_stuck_server(script.now));
  EXPECT_TRUE(script.supervisor.take_stuck_server(script.supervisor.next_deadline()));
}

TEST(Supervisor, FailingForksBreakOnlyAPoolThatNeedsWorkersAndHasNone) {
  const auto error = std::make_exception_ptr(std::runtime_error("no pids"));
  Script script({});
  for (int failure = 0; failure != 100; ++failure)
    script.supervisor.note_fork_failure(error, false, script.now);
  EXPECT_FALSE(script.supervisor.breakdown());
  for (int failure = 0; failure != 28; ++failure)
    script.supervisor.note_fork_failure(error, true, script.now);
  EXPECT_TRUE(test::holds<BrokenExecutor>(script.supervisor.breakdown(), "no pids"));
}

TEST(Supervisor, ARetiredSlotIsFilledAgainOnlyOnceItIsWantedAndFree) {
  Script script({.workers = 2});
  script.serve();
  WorkerProcess& second = script.serve();
  script.supervisor.resize(1);
  EXPECT_FALSE(second.takes_calls());
  script.supervisor.resize(2);
  EXPECT_EQ(script.supervisor.next_start(), never);
  script.die(second, 0);
  WorkerProcess& successor = script.serve();
  EXPECT_EQ(successor.id.index, 1);
  script.supervisor.resize(1);
  script.die(successor, 0);
  EXPECT_EQ(script.supervisor.next_start(), never);
}

TEST(Supervisor, OnDemandStartsNoMoreThanThereAreCalls) {
  Script script({.workers = 3, .starts_on_demand = true});
  for (WorkerProcess* const worker : {&script.start(), &script.start(), &script.start()}) {
    script.supervisor.note_ready(*worker, 1, script.now);
    script.supervisor.note_exiting(*worker, script.now);
    script.die(*worker, 0);
  }
  EXPECT_EQ(script.supervisor.next_start(), never);
  EXPECT_EQ(script.supervisor.available(), 3);
  script.supervisor.note_demand(2);
  EXPECT_EQ(script.serve().id.index + script.serve().id.index, 0 + 1);
  script.supervisor.note_demand(2);
  EXPECT_EQ(script.supervisor.next_start(), never);
}

}  // namespace
}  // namespace isopool::detail
