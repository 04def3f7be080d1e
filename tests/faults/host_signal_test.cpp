// Hosts that are signalled, handle signals or reap children.

#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "kit/fault_test.hpp"

namespace faults {
namespace {

void count_signal(int /*signal*/) { board().host_code_runs.add(); }

// Without SA_RESTART.
void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  sigaction(signal, &action, nullptr);
}

void expect_exact_crash_reports(ProcessPool& pool) {
  for (const int id : first_ids(20)) {
    EXPECT_EQ(outcome(pool.submit(die, Death::null_write)), by_signal(SIGSEGV));
    EXPECT_EQ(outcome(pool.submit(die, Death::exit_3)), "exit 3");
    EXPECT_EQ(outcome(pool.submit(answer_after, id, 500)), answered(id));
  }
}

void run_one_idle_and_one_spinning_worker() {
  ProcessPool pool(2);
  EXPECT_EQ(outcome(pool.submit(spin_with_signals_blocked)), "never returns");
}

using HostSignals = FaultTest;

TEST_F(HostSignals, ChildrenEndWithinASecondOfTheHostsSigkill) {
  HostProcess host(run_one_idle_and_one_spinning_worker);
  board().started.wait_for(1);
  kill(host.pid(), SIGKILL);
  EXPECT_EQ(host.wait(), by_signal(SIGKILL));
  EXPECT_TRUE(orphans_end_within(1s));
}

// That fork holds the host's end of every socket open.
TEST_F(HostSignals, ChildrenEndWithAKilledHostThoughAForkOfItLivesOn) {
  HostProcess host([] {
    ProcessPool pool(1);
    board().descendant = pool.worker_pids().at(0);
    if (fork() == 0) _exit(hold());
    EXPECT_EQ(outcome(pool.submit(spin_with_signals_blocked)), "never returns");
  });
  board().started.wait_for(2);
  kill(host.pid(), SIGKILL);
  EXPECT_EQ(host.wait(), by_signal(SIGKILL));
  EXPECT_TRUE(eventually([] {
    waitpid(-1, nullptr, WNOHANG);
    return is_gone(board().descendant);
  }));
  board().released.add();
  EXPECT_TRUE(orphans_end_within(5s));
}

TEST_F(HostSignals, ProcessesThatTasksStartedEndWithAKilledHost) {
  HostProcess host([] {
    ProcessPool pool(1);
    const auto fork_and_hold = [] { return fork() < 0 ? -1 : hold(); };
    EXPECT_EQ(outcome(pool.submit(fork_and_hold)), "never returns");
  });
  board().started.wait_for(2);
  kill(host.pid(), SIGKILL);
  EXPECT_EQ(host.wait(), by_signal(SIGKILL));
  EXPECT_TRUE(orphans_end_within(5s));
  board().released.add();
}

TEST_F(HostSignals, CtrlCEndsEverything) {
  HostProcess host([] {
    handle(SIGINT, SIG_DFL);
    run_one_idle_and_one_spinning_worker();
  });
  board().started.wait_for(1);
  killpg(host.pid(), SIGINT);
  EXPECT_EQ(host.wait(), by_signal(SIGINT));
  EXPECT_TRUE(orphans_end_within(1s));
}

TEST_F(HostSignals, CtrlCThatTheHostHandlesDisturbsNoTask) {
  in_host_process([] {
    handle(SIGINT, count_signal);
    ProcessPool pool(2);
    const std::vector<pid_t> workers = pool.worker_pids();
    const IntFuture running = pool.submit(hold);
    board().started.wait_for(1);
    killpg(getpid(), SIGINT);
    EXPECT_TRUE(eventually([] { return board().host_code_runs.value() > 0; }));
    board().released.add();
    EXPECT_EQ(outcome(running), "0");
    EXPECT_EQ(pool.worker_pids(), workers);
    expect_exact_crash_reports(pool);
  });
  EXPECT_EQ(board().host_code_runs.value(), 1);
}

TEST_F(HostSignals, CtrlZPausesWorkersAndTheyResume) {
  HostProcess host([] {
    handle(SIGTSTP, SIG_DFL);
    ProcessPool pool(1);
    board().descendant = pool.worker_pids().at(0);
    EXPECT_EQ(outcome(pool.submit(hold)), "0");
    expect_exact_crash_reports(pool);
  });
  board().started.wait_for(1);
  killpg(host.pid(), SIGTSTP);
  EXPECT_TRUE(eventually([] { return status_field(board().descendant, "State").starts_with('T'); }));
  killpg(host.pid(), SIGCONT);
  board().released.add();
  EXPECT_EQ(host.wait(), "exit 0");
}

TEST_F(HostSignals, CrashesAreExactWhenTheHostIgnoresSigchld) {
  in_host_process([] {
    handle(SIGCHLD, SIG_IGN);
    ProcessPool pool(2);
    expect_exact_crash_reports(pool);
  });
}

TEST_F(HostSignals, CrashesAreExactWhenTheHostReapsEveryChild) {
  in_host_process([] {
    ProcessPool pool(2);
    const std::jthread reaper([] {
      while (waitpid(-1, nullptr, 0) > 0) {
      }
    });
    expect_exact_crash_reports(pool);
    pool.shutdown();
  });
}

TEST_F(HostSignals, CrashesAreExactUnderAStormOfInterruptions) {
  in_host_process([] {
    handle(SIGALRM, count_signal);
    const itimerval storm{.it_interval = {.tv_sec = 0, .tv_usec = 200},
                          .it_value = {.tv_sec = 0, .tv_usec = 200}};
    setitimer(ITIMER_REAL, &storm, nullptr);
    for (int round = 0; round < 3; ++round) {
      ProcessPool pool(2);
      expect_exact_crash_reports(pool);
      EXPECT_EQ(outcome(pool.submit(TaskOptions{.timeout = 10ms}, hold)), "TaskTimeout");
    }
    handle(SIGALRM, SIG_IGN);
  });
  EXPECT_GT(board().host_code_runs.value(), 0);
}

TEST_F(HostSignals, CrashesAreExactWhenTheHostBlocksEverySignal) {
  in_host_process([] {
    sigset_t all{};
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    ProcessPool pool(1);
    expect_exact_crash_reports(pool);
    EXPECT_EQ(outcome(pool.submit(die, Death::sigterm)), by_signal(SIGTERM));
  });
}

// A host that blocks a signal in order to sigwait() for it would be killed by it on any thread that does not.
TEST_F(HostSignals, PoolThreadsTakeNoSignalThatTheHostWaitsFor) {
  in_host_process([] {
    ProcessPool pool(1);
    EXPECT_EQ(outcome(pool.submit(echo, 1)), "1");
    sigset_t awaited{};
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
    kill(getpid(), SIGUSR1);
    EXPECT_EQ(sigwaitinfo(&awaited, nullptr), SIGUSR1);
  });
}

TEST_F(HostSignals, HostsOwnChildrenAreLeftAlone) {
  HostProcess finished([] { _exit(7); });
  HostProcess living([] { hold(); });
  {
    ProcessPool pool(2);
    expect_exact_crash_reports(pool);
  }
  board().released.add();
  EXPECT_EQ(finished.wait(), "exit 7");
  EXPECT_EQ(living.wait(), "exit 0");
}

TEST_F(HostSignals, HostsHandlersNeverRunInAWorker) {
  in_host_process([] {
    for (const int signal : {SIGTERM, SIGSEGV, SIGABRT, SIGUSR1}) handle(signal, count_signal);
    ProcessPool pool(1);
    EXPECT_EQ(outcome(pool.submit(die, Death::sigterm)), by_signal(SIGTERM));
    EXPECT_EQ(outcome(pool.submit(die, Death::null_write)), by_signal(SIGSEGV));
    EXPECT_EQ(outcome(pool.submit(die, Death::abort)), by_signal(SIGABRT));
    EXPECT_EQ(outcome(pool.submit([] { return raise(SIGUSR1); })), by_signal(SIGUSR1));
  });
  EXPECT_EQ(board().host_code_runs.value(), 0);
}

TEST_F(HostSignals, HostsDispositionsAndMaskAreLeftAlone) {
  // The C library installs handlers of its own, above the standard signals, along with the first thread.
  std::thread([] {}).join();
  const auto dispositions = [] {
    return status_field(getpid(), "SigBlk") + status_field(getpid(), "SigIgn") +
           status_field(getpid(), "SigCgt");
  };
  const std::string before = dispositions();
  ProcessPool pool(1);
  EXPECT_EQ(outcome(pool.submit(die, Death::exit_3)), "exit 3");
  EXPECT_EQ(dispositions(), before);
}

}  // namespace
}  // namespace faults
