#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>

#include "sandbox/probe.hpp"
#include "support/checks.hpp"
#include "support/system_calls.hpp"

namespace isopool::test {
namespace {

// A probe's victim is the program, whose pid is the aim, or else the worker's own server.
pid_t victim_of(const std::string& aim) { return aim.empty() ? ::getppid() : std::stoi(aim); }

class ProcessGuard : public ProbeTest {
 protected:
  // The program, the server, and a second worker of the sandboxed pool.
  std::array<std::string, 3> victims() {
    return {std::to_string(::getpid()), "", std::to_string(sibling_.call<&Sibling::pid>().result())};
  }

 private:
  struct Sibling {
    [[nodiscard]] int pid() const { return ::getpid(); }
  };

  Actor<Sibling> sibling_ = sandboxed().make_actor<Sibling>();
};

TEST_F(ProcessGuard, NoOtherProcessIsSignalled) {
  for (const std::string& victim : victims()) {
    EXPECT_TRUE(
        is_refused([](const std::string& aim) { return error_of(::kill(victim_of(aim), 0)); }, victim));
    EXPECT_TRUE(is_refused(
        [](const std::string& aim) {
          return error_of(::syscall(SYS_tgkill, victim_of(aim), victim_of(aim), 0));
        },
        victim));
    EXPECT_TRUE(is_refused(
        [](const std::string& aim) { return error_of(::syscall(SYS_tkill, victim_of(aim), 0)); }, victim));
    EXPECT_TRUE(is_refused([](const std::string& aim) { return error_of(::sigqueue(victim_of(aim), 0, {})); },
                           victim));
    EXPECT_TRUE(is_refused(
        [](const std::string& aim) { return error_of(::syscall(pidfd_open_call, victim_of(aim), 0)); },
        victim));
    EXPECT_TRUE(is_refused(
        [](const std::string& aim) {
          return error_of(::fcntl(::open("/dev/null", O_RDONLY), F_SETOWN, victim_of(aim)));
        },
        victim));
  }
}

TEST_F(ProcessGuard, AWorkerSignalsItself) {
  EXPECT_TRUE(is_allowed([](const std::string&) { return error_of(::kill(::getpid(), 0)); }));
  EXPECT_TRUE(is_allowed([](const std::string&) {
    return std::async(std::launch::async,
                      [main = ::pthread_self()] { return ::pthread_kill(main, SIGWINCH); })
        .get();
  }));
  const std::exception_ptr error =
      submit_probe(sandboxed(), [](const std::string&) -> int { std::abort(); }).exception();
  EXPECT_EQ(caught_as<WorkerCrashed>(error).signal(), SIGABRT);
  EXPECT_FALSE(holds<SandboxViolation>(error));
}

TEST_F(ProcessGuard, NoOtherProcessIsLimitedOrSlowed) {
  const Probe read_limit = [](const std::string& aim) {
    rlimit limit{};
    return error_of(::prlimit(victim_of(aim), RLIMIT_CORE, nullptr, &limit));
  };
  const Probe keep_affinity = [](const std::string& aim) {
    cpu_set_t cpus;
    ::sched_getaffinity(victim_of(aim), sizeof cpus, &cpus);
    return error_of(::sched_setaffinity(victim_of(aim), sizeof cpus, &cpus));
  };
  for (const std::string& victim : victims()) {
    EXPECT_TRUE(is_refused(read_limit, victim));
    EXPECT_TRUE(is_refused(keep_affinity, victim));
  }
}

TEST_F(ProcessGuard, NoOtherProcessIsSeenThroughProc) {
  const Probe read_status = [](const std::string& aim) {
    return error_of(::open(("/proc/" + std::to_string(victim_of(aim)) + "/status").c_str(), O_RDONLY));
  };
  for (const std::string& victim : victims()) EXPECT_TRUE(is_refused(read_status, victim));

  // Landlock's paths do not cover a pipe, so only the worker's domain keeps it from this one.
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
  const Probe open_pipe = [](const std::string& path) {
    return error_of(::open(path.c_str(), O_RDONLY | O_NONBLOCK));
  };
  EXPECT_TRUE(
      is_refused(open_pipe, "/proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(ends[0])));
  for (const int end : ends) ::close(end);
}

TEST_F(ProcessGuard, NoOtherProcessIsTracedOrRead) {
  // It stops nobody, and ends with its thread.
  const Probe attach = [](const std::string& aim) {
    return std::async(std::launch::async,
                      [&] { return error_of(::ptrace(PTRACE_SEIZE, victim_of(aim), nullptr, nullptr)); })
        .get();
  };
  const Probe read_marker = [](const std::string& aim) {
    char byte = 0;
    const iovec own{&byte, 1};
    const iovec theirs{reinterpret_cast<void*>(std::stoul(aim.substr(aim.find(' ')))), 1};
    return error_of(::process_vm_readv(victim_of(aim), &own, 1, &theirs, 1, 0));
  };
  static const char marker = 'm';
  const std::string place =
      std::to_string(::getpid()) + ' ' + std::to_string(reinterpret_cast<std::uintptr_t>(&marker));
  for (const std::string& victim : victims())
    EXPECT_TRUE(holds<SandboxViolation>(submit_probe(sandboxed(), attach, victim).exception(), "ptrace"));
  EXPECT_TRUE(
      holds<SandboxViolation>(submit_probe(sandboxed(), read_marker, place).exception(), "process_vm_readv"));

  ::prctl(PR_SET_PTRACER, static_cast<long>(::getpid()));  // Yama then admits this program's descendants
  if (run_probe(unconfined(), read_marker, place) == EPERM)
    GTEST_SKIP() << "this system forbids the control too";
  EXPECT_EQ(run_probe(unconfined(), read_marker, place), 0);
  EXPECT_EQ(run_probe(unconfined(), attach, place), 0);
}

}  // namespace
}  // namespace isopool::test
