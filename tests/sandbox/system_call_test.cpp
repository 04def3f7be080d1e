#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/ipc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "sandbox/probe.hpp"
#include "support/checks.hpp"

namespace isopool::test {
namespace {

using SystemCallGuard = ProbeTest;

int fork_and_wait(const std::string& /*aim*/) {
  const auto child = static_cast<pid_t>(::syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L));
  if (child == 0) ::syscall(SYS_exit_group, 0);
  return error_of(child < 0 ? child : ::waitpid(child, nullptr, 0));
}

int make_memory_file(const std::string& /*aim*/) { return error_of(::memfd_create("probe", 0)); }

TEST_F(SystemCallGuard, StartingAProcessEndsTheTask) {
  EXPECT_TRUE(is_violation("forbidden system call, clone", fork_and_wait));
  EXPECT_TRUE(is_violation("forbidden system call", [](const std::string&) { return std::system(":"); }));
  const Probe become_true = [](const std::string&) {
    return error_of(::execl("/bin/true", "true", nullptr));
  };
  EXPECT_TRUE(holds<SandboxViolation>(submit_probe(sandboxed(), become_true).exception(), "execve"));
  EXPECT_TRUE(
      holds<WorkerCrashed>(submit_probe(unconfined(), become_true).exception(), "exited with code 0"));
}

TEST_F(SystemCallGuard, NamespacesEndTheTask) {
  const Probe unshare_nothing = [](const std::string&) { return error_of(::unshare(0)); };
  EXPECT_TRUE(holds<SandboxViolation>(submit_probe(sandboxed(), unshare_nothing).exception(), "unshare"));
  if (::unshare(0) != 0) GTEST_SKIP() << "this system forbids the control too";
  EXPECT_EQ(run_probe(unconfined(), unshare_nothing), 0);
}

TEST_F(SystemCallGuard, IoUringIsAbsent) {
  const Probe set_up_ring = [](const std::string&) {
    constexpr long io_uring_setup_call = 425;
    std::array<std::uint64_t, 15> parameters{};
    return error_of(::syscall(io_uring_setup_call, 1, parameters.data()));
  };
  EXPECT_EQ(run_probe(sandboxed(), set_up_ring), ENOSYS);
  if (run_probe(unconfined(), set_up_ring) != 0) GTEST_SKIP() << "this system forbids the control too";
}

#ifdef __x86_64__
TEST_F(SystemCallGuard, CallsOfAnotherArchitectureEndTheTask) {
  const Probe getpid_of_x32 = [](const std::string&) {
    return error_of(::syscall(SYS_getpid | 0x4000'0000));
  };
  EXPECT_TRUE(
      holds<SandboxViolation>(submit_probe(sandboxed(), getpid_of_x32).exception(), "forbidden system call"));
  const Probe getpid_of_i386 = [](const std::string&) {
    long result = 20;
    asm volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
    return result == ::getpid() ? 0 : ENOSYS;
  };
  if (submit_probe(unconfined(), getpid_of_i386).exception())
    GTEST_SKIP() << "this kernel runs no 32-bit code";
  EXPECT_TRUE(is_violation("of another architecture", getpid_of_i386));
}
#endif

TEST_F(SystemCallGuard, MemoryThatNoLimitCountsIsRefused) {
  EXPECT_TRUE(is_refused(make_memory_file));
  EXPECT_TRUE(is_refused([](const std::string&) {
    return ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? errno
                                                                                                       : 0;
  }));
  EXPECT_TRUE(is_refused([](const std::string&) { return error_of(::open("/dev/zero", O_RDWR)); }));
  EXPECT_TRUE(is_refused([](const std::string&) {
    const int segment = ::shmget(IPC_PRIVATE, 1, 0600);
    return error_of(segment < 0 ? segment : ::shmctl(segment, IPC_RMID, nullptr));
  }));
  EXPECT_TRUE(is_refused([](const std::string&) {
    std::array<int, 2> ends{};
    return error_of(::pipe(ends.data()) != 0 ? -1 : ::fcntl(ends[0], F_SETPIPE_SZ, 4096));
  }));
}

TEST_F(SystemCallGuard, DescriptorsSendNoSignals) {
  EXPECT_TRUE(is_refused(
      [](const std::string&) { return error_of(::fcntl(::open("/dev/null", O_RDONLY), F_SETFL, O_ASYNC)); }));
  EXPECT_TRUE(is_refused([](const std::string&) {
    const int off = 0;
    return error_of(::ioctl(::open("/dev/null", O_RDONLY), FIOASYNC, &off));
  }));
}

TEST_F(SystemCallGuard, AWorkerCannotArrangeToOutliveItsServer) {
  EXPECT_TRUE(is_refused([](const std::string&) { return error_of(::prctl(PR_SET_PDEATHSIG, 0L)); }));
}

using Explain = ProbeTest;

TEST_F(Explain, ARefusedCallEndsTheTaskAndIsNamed) {
  options_.sandbox->explain = true;
  EXPECT_TRUE(is_violation("was refused the system call memfd_create", make_memory_file));
  EXPECT_TRUE(is_violation(
      "fchmod",
      [](const std::string& path) { return error_of(::fchmod(::open(path.c_str(), O_RDONLY), 0700)); },
      writable_));
  const auto error = caught_as<SandboxViolation>(submit_probe(sandboxed(), make_memory_file).exception());
  EXPECT_EQ(error.signal(), SIGSYS);
  EXPECT_TRUE(contains(error.stack_trace(), "make_memory_file"));
}

TEST_F(Explain, TheWorkerItselfMakesNoRefusedCall) {
  options_.sandbox->explain = true;
  options_.initializer = [] {};
  options_.max_tasks_per_worker = 1;
  options_.on_task_done = [](const TaskReport&) {};
  const Probe use_a_thread = [](const std::string&) {
    std::thread([] { std::puts("from a thread"); }).join();
    return 0;
  };
  testing::internal::CaptureStderr();
  for (const bool captures : {false, true})
    EXPECT_EQ(submit_probe(sandboxed(), use_a_thread, {}, {.capture_output = captures}).result(), 0);
  sandboxed().shutdown();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");  // a clean-up that is cut short is reported there
}

}  // namespace
}  // namespace isopool::test
