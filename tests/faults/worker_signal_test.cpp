// What SIGTERM, SIGHUP, SIGUSR1 and SIGINT do to workers, and to the processes that tasks start.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "kit/fault_test.hpp"

namespace faults {
namespace {

enum class Treatment : std::uint8_t { none, handled, blocked, ignored };

void treat(int signal, Treatment treatment) {
  static_cast<void>(std::signal(signal, treatment == Treatment::ignored ? SIG_IGN : SIG_DFL));
  if (treatment == Treatment::handled) static_cast<void>(std::signal(signal, [](int) {}));
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  pthread_sigmask(treatment == Treatment::blocked ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
}

void expect_of_signalled_task(int signal, Treatment treatment, const std::string& expected) {
  board().reset();
  in_host_process([&] {
    isopool::ForkServer server;
    treat(signal, treatment);
    ProcessPool pool(PoolOptions{.max_workers = 1, .fork_server = &server});
    const pid_t worker = pool.submit(own_pid).result();
    const IntFuture held = pool.submit(hold);
    board().started.wait_for(1);
    ASSERT_EQ(kill(parent_of(worker), signal), 0);
    ASSERT_EQ(kill(worker, signal), 0);
    if (!is_crash(expected)) board().released.add();
    EXPECT_EQ(outcome(held), expected) << "signal " << signal;
  });
}

/// The signal that ends a child which sends itself `signal`, or 0.
int fate_of_child(int signal, bool execs) {
  const std::string command = "kill -" + std::to_string(signal) + " $$";
  const pid_t child = fork();
  if (child == 0) {
    _exit(execs ? execl("/bin/sh", "sh", "-c", command.c_str(), nullptr) : std::raise(signal));
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
}
ISOPOOL_TASK(fate_of_child);

void expect_of_children(int signal, Treatment treatment, int expected) {
  in_host_process([&] {
    treat(signal, treatment);
    ProcessPool pool(1);
    EXPECT_EQ(pool.submit(fate_of_child, signal, true).result(), expected) << "exec, signal " << signal;
    EXPECT_EQ(pool.submit(fate_of_child, signal, false).result(), expected) << "fork, signal " << signal;
  });
}

using WorkerSignals = FaultTest;

TEST_F(WorkerSignals, WorkerSurvivesWhatItsHostSurvives) {
  for (const int signal : {SIGTERM, SIGHUP, SIGUSR1, SIGINT}) {
    for (const Treatment treatment : {Treatment::handled, Treatment::blocked, Treatment::ignored}) {
      expect_of_signalled_task(signal, treatment, "0");
    }
  }
}

TEST_F(WorkerSignals, OtherwiseItSurvivesOnlyCtrlC) {
  expect_of_signalled_task(SIGTERM, Treatment::none, by_signal(SIGTERM));
  expect_of_signalled_task(SIGHUP, Treatment::none, by_signal(SIGHUP));
  expect_of_signalled_task(SIGINT, Treatment::none, "0");
}

TEST_F(WorkerSignals, TasksOwnSigtermStillEndsIt) {
  in_host_process([] {
    treat(SIGTERM, Treatment::handled);
    EXPECT_EQ(outcome(ProcessPool(1).submit(die, Death::sigterm)), by_signal(SIGTERM));
  });
}

TEST_F(WorkerSignals, TasksChildrenCanBeTerminated) {
  for (const int signal : {SIGTERM, SIGHUP}) expect_of_children(signal, Treatment::handled, signal);
}

TEST_F(WorkerSignals, TasksChildrenCanBeInterruptedUnlessTheHostDealsWithCtrlC) {
  expect_of_children(SIGINT, Treatment::none, SIGINT);
  for (const Treatment treatment : {Treatment::handled, Treatment::blocked, Treatment::ignored}) {
    expect_of_children(SIGINT, treatment, 0);
  }
}

}  // namespace
}  // namespace faults
