// Systems that lack something of Linux, each imitated in a process of the test's own.

#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <system_error>

#include "kit/fault_test.hpp"

namespace faults {
namespace {

using RestrictedHost = FaultTest;
using isopool::test::holds;

void install_filter(std::vector<sock_filter> program) {
  const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

constexpr sock_filter load_word(std::size_t offset) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(offset)};
}
constexpr sock_filter skip_unless(std::uint32_t value, std::uint8_t steps) {
  return {BPF_JMP | BPF_JEQ | BPF_K, 0, steps, value};
}
constexpr sock_filter skip_if(std::uint32_t value, std::uint8_t steps) {
  return {BPF_JMP | BPF_JEQ | BPF_K, steps, 0, value};
}
constexpr sock_filter answer_errno(std::uint32_t code) {
  return {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | code};
}
constexpr sock_filter allow_call{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};

void refuse_holes() {
  install_filter({load_word(offsetof(seccomp_data, nr)), skip_unless(SYS_fallocate, 1),
                  answer_errno(EOPNOTSUPP), allow_call});
}

std::size_t heap_file_size() {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    if (contains(read_symlink(entry, gone).string(), "isopool-heap")) return entry.file_size();
  }
  return SIZE_MAX;
}

TEST_F(RestrictedHost, WithoutHolesFreedArraysAreGivenBack) {
  in_host_process([] {
    refuse_holes();
    using Array = isopool::SharedArray<char>;
    ProcessPool pool(1);
    std::optional<Array> upper;
    for (int round = 0; round != 8; ++round) {
      Array lower(mebibyte);
      if (!upper) upper.emplace(mebibyte);
      EXPECT_EQ(pool.submit([](const Array& array) { return std::ranges::count(array, 0); }, lower).result(),
                mebibyte);
      std::ranges::fill(lower, 1);
    }
    upper.reset();
    EXPECT_TRUE(eventually([] { return heap_file_size() == 0; }));

    const Array last(mebibyte);
    EXPECT_EQ(std::ranges::count(last, 0), mebibyte);
  });
}

TEST_F(RestrictedHost, WithoutHolesAGapIsZeroedForTheNextArray) {
  in_host_process([] {
    refuse_holes();
    std::optional<isopool::SharedArray<char>> lower(std::in_place, mebibyte);
    const isopool::SharedArray<char> upper(mebibyte);
    for (int round = 0; round != 3; ++round) {
      std::ranges::fill(*lower, 1);
      lower.emplace(mebibyte);
      EXPECT_EQ(std::ranges::count(*lower, 0), mebibyte);
      EXPECT_EQ(heap_file_size(), 2 * mebibyte);
    }
  });
}

TEST_F(RestrictedHost, MemoryLimitThatWouldDoNothingIsRefused) {
  in_host_process([] {
    // Setting RLIMIT_DATA succeeds, and changes nothing.
    install_filter({load_word(offsetof(seccomp_data, nr)), skip_unless(SYS_prlimit64, 5),
                    load_word(offsetof(seccomp_data, args[1])), skip_unless(RLIMIT_DATA, 3),
                    load_word(offsetof(seccomp_data, args[2])), skip_if(0, 1), answer_errno(0), allow_call});
    EXPECT_TRUE(holds<std::system_error>(thrown_by([] {
                                           const ProcessPool pool(
                                               PoolOptions{.max_workers = 2, .memory_limit = 64 * mebibyte});
                                         }),
                                         "cannot enforce memory_limit"));
    EXPECT_EQ(outcome(ProcessPool(1).submit(echo, 1)), "1");
  });
}

// The status of `body` in the first process of new namespaces, or nothing if this system allows none.
std::optional<int> in_namespaces(int kinds, bool (*body)()) {
  constexpr int refused = 77;
  const auto exit_status_of = [](pid_t child) {
    int status = 0;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
  };
  const pid_t child = fork();
  if (child == 0) {
    if (unshare(kinds) != 0 && unshare(kinds | CLONE_NEWUSER) != 0) _exit(refused);
    const pid_t first = fork();
    _exit(first != 0 ? exit_status_of(first) : body() ? 0 : 1);
  }
  const int status = exit_status_of(child);
  return status != refused ? std::optional(status) : std::nullopt;
}

bool is_refused_for(const char* cause) {
  return holds<std::system_error>(thrown_by([] { const ProcessPool pool(1); }), cause) &&
         holds<std::system_error>(thrown_by([] { const isopool::ForkServer server; }), cause);
}

bool hide_proc() {
  return unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("none", "/proc", "tmpfs", 0, nullptr) == 0;
}

TEST_F(RestrictedHost, MissingProcIsNamedAndAnEarlierServerStillServes) {
  const std::optional status = in_namespaces(CLONE_NEWNS, [] {
    isopool::ForkServer server;
    return hide_proc() && is_refused_for("/proc is not mounted") &&
           outcome(
               isopool::ProcessPoolExecutor({.max_workers = 1, .fork_server = &server}).submit(echo, 1)) ==
               "1";
  });
  if (!status) GTEST_SKIP() << "this system allows no new namespace";
  EXPECT_EQ(status, 0);
}

TEST_F(RestrictedHost, ATasksChildEndsThoughProcHidesIt) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  const std::optional status = in_namespaces(CLONE_NEWNS | CLONE_NEWPID, [] {
    if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("proc", "/proc", "proc", 0, "hidepid=2") != 0 || setgroups(0, nullptr) != 0 ||
        setgid(nobody) != 0 || setuid(nobody) != 0) {
      return false;
    }
    const auto start_child = [] {
      const pid_t child = fork();
      if (child == 0) _exit(pause());
      return child;
    };
    const pid_t child = isopool::ProcessPoolExecutor(1).submit(start_child).result();
    return child > 0 && kill(child, 0) != 0;
  });
  if (!status) GTEST_SKIP() << "this system allows no new namespace";
  EXPECT_EQ(status, 0);
}

TEST_F(RestrictedHost, ProcOfAnotherPidNamespaceIsNamed) {
  const std::optional status =
      in_namespaces(CLONE_NEWPID, [] { return is_refused_for("another PID namespace"); });
  if (!status) GTEST_SKIP() << "this system allows no new namespace";
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace faults
