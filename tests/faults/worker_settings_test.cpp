// Workers have the settings that the program had when their pool was made, however old the fork server is.

#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "kit/fault_test.hpp"

namespace faults {
namespace {

std::string own_rights() {
  std::string text;
  for (const char* field :
       {"Uid", "Gid", "Groups", "CapEff", "CapPrm", "CapInh", "CapBnd", "CapAmb", "NoNewPrivs"}) {
    text += status_field(getpid(), field) + '\n';
  }
  return text + std::to_string(prctl(PR_GET_SECUREBITS, 0, 0, 0, 0));
}
ISOPOOL_TASK(own_rights);

std::string own_settings() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const char* const variable = std::getenv("ISOPOOL_TEST_SETTING");
  struct sigaction action{};
  sigaction(SIGUSR1, nullptr, &action);
  return std::filesystem::current_path().string() + ' ' + status_field(getpid(), "Umask") + ' ' +
         std::to_string(limit.rlim_cur) + ' ' + (variable != nullptr ? variable : "unset") +
         (action.sa_handler == SIG_IGN ? " ignored" : " not ignored");
}
ISOPOOL_TASK(own_settings);

void change_settings(const char* directory, mode_t mask, rlim_t descriptors, bool is_on) {
  std::filesystem::current_path(directory);
  umask(mask);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = descriptors;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  ASSERT_EQ(is_on ? setenv("ISOPOOL_TEST_SETTING", "set", 1) : unsetenv("ISOPOOL_TEST_SETTING"), 0);
  static_cast<void>(std::signal(SIGUSR1, is_on ? SIG_IGN : SIG_DFL));
}

void give_up_root() {
  const gid_t group = 4242;
  ASSERT_EQ(setgroups(1, &group), 0);
  ASSERT_EQ(setgid(nobody), 0);
  ASSERT_EQ(setuid(nobody), 0);
  prctl(PR_SET_DUMPABLE, 1);  // the leak check reads /proc
}

void keep_only_capabilities(std::uint32_t kept, std::uint32_t inheritable = 0) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{{{kept, kept, inheritable}, {}}};
  ASSERT_EQ(syscall(SYS_capset, &header, sets.data()), 0);
}

using WorkerSettings = FaultTest;

TEST_F(WorkerSettings, EachPoolOfAServerKeepsThoseOfItsOwnMoment) {
  in_host_process([] {
    isopool::ForkServer server;
    const PoolOptions options{.max_workers = 1, .max_tasks_per_worker = 1, .fork_server = &server};
    change_settings("/usr", 027, 200, true);
    ProcessPool first(options);
    change_settings("/dev", 077, 300, false);
    ProcessPool second(options);
    change_settings("/", 0, 400, true);
    for (int generation = 0; generation < 3; ++generation) {
      EXPECT_EQ(first.submit(own_settings).result(), "/usr 0027 200 set ignored");
      EXPECT_EQ(second.submit(own_settings).result(), "/dev 0077 300 unset not ignored");
    }
  });
}

TEST_F(WorkerSettings, ServerFromBeforeAForkIsRefusedWithAdviceOnDaemon) {
  isopool::ForkServer server;
  HostProcess child([&] {
    const auto error = thrown_by([&] { const ProcessPool pool(PoolOptions{.fork_server = &server}); });
    static_cast<void>(board().record_run(contains(message_of(error), "after daemon()") ? 1 : 0));
    _exit(0);
  });
  EXPECT_EQ(child.wait(), "exit 0");
  EXPECT_EQ(board().runs(1), 1);
}

class WorkerRights : public FaultTest {
 protected:
  void SetUp() override {
    FaultTest::SetUp();
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
  }
};

TEST_F(WorkerRights, AreThoseOfThePoolsMaker) {
  in_host_process([] {
    isopool::ForkServer server;
    give_up_root();
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ProcessPool pool(PoolOptions{.max_workers = 1, .fork_server = &server});
    EXPECT_EQ(pool.submit(own_rights).result(), own_rights());
    const pid_t server_pid = parent_of(pool.submit(own_pid).result());
    EXPECT_EQ(status_field(server_pid, "Uid"), status_field(getpid(), "Uid"));
    EXPECT_EQ(status_field(server_pid, "CapPrm"), status_field(getpid(), "CapPrm"));
  });
}

TEST_F(WorkerRights, WhatATasksChildWouldGetFollowsTheProgram) {
  in_host_process([] {
    isopool::ForkServer server(isopool::test::tested_start_method());
    constexpr std::uint32_t kept = 1U << CAP_NET_BIND_SERVICE;
    for (int capability = CAP_NET_BIND_SERVICE + 1; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
      ++capability;
    ASSERT_EQ(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED, 0, 0, 0), 0);
    keep_only_capabilities(kept, kept);
    ASSERT_EQ(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_NET_BIND_SERVICE, 0, 0), 0);
    EXPECT_EQ(ProcessPool(PoolOptions{.max_workers = 1, .fork_server = &server}).submit(own_rights).result(),
              own_rights());
  });
}

TEST_F(WorkerRights, ACapabilityThatWasKeptReachesTheWorkersAndNoFurther) {
  in_host_process([] {
    ASSERT_EQ(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0), 0);
    give_up_root();
    ASSERT_EQ(prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0), 0);
    keep_only_capabilities(1U << CAP_NET_BIND_SERVICE | 1U << CAP_DAC_READ_SEARCH);
    const std::string before = own_rights();
    EXPECT_EQ(ProcessPool(1).submit(own_rights).result(), before);
    EXPECT_EQ(own_rights(), before);
  });
}

TEST_F(WorkerRights, SpawnSaysWhyACapabilityCannotBePassedOn) {
  in_host_process([] {
    ASSERT_EQ(prctl(PR_CAPBSET_DROP, CAP_NET_BIND_SERVICE, 0, 0, 0), 0);
    const auto error = thrown_by([] { const isopool::ForkServer server(isopool::StartMethod::spawn); });
    EXPECT_TRUE(contains(message_of(error), "capability 10"));
  });
}

TEST_F(WorkerRights, TemporaryUserHoldsOnlyForThePoolMadeUnderIt) {
  in_host_process([] {
    isopool::ForkServer server;
    const PoolOptions options{.max_workers = 1, .max_tasks_per_worker = 1, .fork_server = &server};
    ASSERT_EQ(seteuid(nobody), 0);
    const std::string lowered = own_rights();
    ProcessPool first(options);
    ASSERT_EQ(seteuid(0), 0);
    ProcessPool second(options);
    for (int generation = 0; generation < 3; ++generation) {
      EXPECT_EQ(first.submit(own_rights).result(), lowered);
      EXPECT_EQ(second.submit(own_rights).result(), own_rights());
    }
  });
}

TEST_F(WorkerRights, OlderRootWorkerStillTimesOutAndItsReplacementFollowsTheServer) {
  in_host_process([] {
    isopool::ForkServer server;
    const PoolOptions options{.max_workers = 1, .fork_server = &server};
    ProcessPool older(options);
    give_up_root();
    ProcessPool newer(options);
    EXPECT_EQ(older.submit([] { return getuid(); }).result(), 0U);
    EXPECT_EQ(outcome(older.submit(TaskOptions{.timeout = 10ms}, hold)), "TaskTimeout");
    EXPECT_EQ(older.submit(own_rights).result(), own_rights());
    EXPECT_EQ(status_field(parent_of(newer.submit(own_pid).result()), "CapPrm"), "0000000000000000");
  });
}

TEST_F(WorkerRights, WorkerThatChangedItsUserEndsWithItsServer) {
  ProcessPool pool(1);
  const pid_t worker = pool.submit(own_pid).result();
  const IntFuture held = pool.submit([] { return setuid(nobody) == 0 ? hold() : -1; });
  board().started.wait_for(1);
  ASSERT_EQ(kill(parent_of(worker), SIGKILL), 0);
  EXPECT_EQ(outcome(held), "BrokenExecutor");
  pool.shutdown();
  EXPECT_TRUE(orphans_end_within(10s));
}

}  // namespace
}  // namespace faults
