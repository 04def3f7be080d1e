// Hosts with few privileges, few CPUs or tight limits.

#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <initializer_list>
#include <system_error>

#include "kit/fault_test.hpp"

namespace faults {
namespace {

// Uses every kind of channel: a slot, a large payload each way, a shared array and a replacement worker.
void use_fully(ProcessPool& pool) {
  EXPECT_EQ(pool.submit(echo, 1).result(), 1);
  const std::string large = bytes_for(0, 2 * mebibyte);
  EXPECT_TRUE(pool.submit(echo_bytes, 0, large, false).result() == large);

  const isopool::SharedArray<int> array(1);
  pool.submit([](isopool::SharedArray<int> shared) { shared[0] = 7; }, array).result();
  EXPECT_EQ(array[0], 7);

  const std::exception_ptr crash = pool.submit(die, Death::exit_3).exception();
  if (describe(crash) != "exit 3") std::rethrow_exception(crash);
  EXPECT_EQ(pool.submit(echo, 2).result(), 2);
}

void use_a_pool_fully() {
  ProcessPool pool(2);
  use_fully(pool);
}

void drop_root() {
  constexpr uid_t nobody = 65534;
  if (geteuid() != 0) return;
  ASSERT_EQ(setgroups(0, nullptr), 0);
  ASSERT_EQ(setgid(nobody), 0);
  ASSERT_EQ(setuid(nobody), 0);
}

using Resource = decltype(RLIMIT_NOFILE);

// Lowers a soft limit of a process for its own lifetime.
class SoftLimit {
 public:
  SoftLimit(Resource resource, rlim_t value, pid_t pid = 0) : resource_(resource), pid_(pid) {
    prlimit(pid_, resource_, nullptr, &original_);
    const rlimit lowered{.rlim_cur = value, .rlim_max = original_.rlim_max};
    EXPECT_EQ(prlimit(pid_, resource_, &lowered, nullptr), 0);
  }
  SoftLimit(const SoftLimit&) = delete;
  SoftLimit& operator=(const SoftLimit&) = delete;
  SoftLimit(SoftLimit&&) = delete;
  SoftLimit& operator=(SoftLimit&&) = delete;
  ~SoftLimit() { prlimit(pid_, resource_, &original_, nullptr); }

 private:
  Resource resource_;
  pid_t pid_;
  rlimit original_{};
};

// Raises the limit from `lowest` until `use` works, so that each step of the pool is at some point the one
// that runs out. Until then the error must have one of `names` in it.
void expect_named_errors_until_enough(Resource resource, rlim_t lowest, rlim_t step,
                                      std::initializer_list<const char*> names,
                                      void (*use)() = use_a_pool_fully) {
  constexpr rlim_t most_steps = 200;
  for (rlim_t steps = 0; steps < most_steps; ++steps) {
    const LeakCheck leak_check;
    const rlim_t value = lowest + (steps * step);
    const std::exception_ptr error = thrown_by([&] {
      const SoftLimit limit(resource, value);
      use();
    });
    ASSERT_EQ(leak_check.leaks(), "") << "limit " << value;
    if (!error) {
      EXPECT_GT(steps, 0U) << "the limit never bit";
      return;
    }
    const std::string message = message_of(error);
    EXPECT_TRUE(!is_crash(describe(error)) &&
                std::ranges::any_of(names, [&](const char* name) { return bool{contains(message, name)}; }))
        << "limit " << value << ": " << message;
  }
  ADD_FAILURE() << "no limit was enough";
}

using HostResources = FaultTest;

TEST_F(HostResources, WorksAsAnUnprivilegedUser) {
  in_host_process([] {
    drop_root();
    use_a_pool_fully();
  });
}

TEST_F(HostResources, WorksWithoutDevShm) {
  constexpr int refused = 77;
  HostProcess host([] {
    if (unshare(geteuid() == 0 ? CLONE_NEWNS : CLONE_NEWNS | CLONE_NEWUSER) != 0 ||
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("none", "/dev/shm", "tmpfs", MS_RDONLY, nullptr) != 0) {
      _exit(refused);
    }
    use_a_pool_fully();
  });
  const std::string status = host.wait();
  if (status == "exit " + std::to_string(refused)) GTEST_SKIP() << "this system allows no private mounts";
  EXPECT_EQ(status, "exit 0");
}

TEST_F(HostResources, WorksOnOneCpu) {
  in_host_process([] {
    keep_cpus(1);
    ProcessPool pool;
    EXPECT_EQ(pool.max_workers(), 1);
    use_fully(pool);
    for (const int id : first_ids(1000)) ASSERT_EQ(outcome(pool.submit(answer, id)), answered(id));
  });
}

TEST_F(HostResources, WorksWith64WorkersOnTwoCpus) {
  in_host_process([] {
    keep_cpus(2);
    ProcessPool pool(64);
    std::vector<IntFuture> futures(64);
    for (IntFuture& future : futures) future = pool.submit(hold);
    board().started.wait_for(64);
    board().released.add();
    futures.clear();
    for (const int id : first_ids(5000)) futures.push_back(pool.submit(answer, id));
    for (int id = 0; const IntFuture& future : futures) ASSERT_EQ(outcome(future), answered(id++));
    use_fully(pool);
  });
}

TEST_F(HostResources, RunningOutOfDescriptorsIsANamedError) {
  in_host_process(
      [] { expect_named_errors_until_enough(RLIMIT_NOFILE, 3, 1, {"descriptor", "open files"}); });
}

TEST_F(HostResources, RunningOutOfFileSizeIsANamedError) {
  in_host_process(
      [] { expect_named_errors_until_enough(RLIMIT_FSIZE, 0, mebibyte, {"file size", "file-size"}); });
}

// A sanitizer ends the process when its own allocator cannot map memory.
#ifndef ISOPOOL_TEST_SANITIZED
TEST_F(HostResources, RunningOutOfAddressSpaceIsANamedError) {
  in_host_process([] {
    expect_named_errors_until_enough(RLIMIT_AS, status_bytes(getpid(), "VmSize") + mebibyte, 4 * mebibyte,
                                     {"address space", "address-space", "memory", "bad_alloc"});
  });
}

TEST_F(HostResources, ItemsFailByNameWhenTheirWorkerCannotMapABroadcast) {
  ProcessPool pool(1);
  const auto lower_limit = [] {
    const rlim_t room = status_bytes(getpid(), "VmSize") + 8 * mebibyte;
    const rlimit limit{room, room};
    return setrlimit(RLIMIT_AS, &limit);
  };
  ASSERT_EQ(pool.submit(lower_limit).result(), 0);
  const auto pick = [](std::size_t index, const std::vector<char>& table) { return table[index]; };
  auto results = pool.map({.chunk_size = 4}, pick, std::views::iota(0UL, 8UL),
                          isopool::broadcast(std::vector<char>(32 * mebibyte)));
  for (const auto& outcome : results.outcomes())
    EXPECT_TRUE(contains(message_of(outcome.exception()), "cannot map"));
  EXPECT_EQ(pool.stats().workers_started, 1U);
}
#endif

// The limit counts all of the user's processes, so only the lowest one has a known effect.
TEST_F(HostResources, RunningOutOfProcessesIsANamedError) {
  in_host_process([] {
    drop_root();
    const SoftLimit limit(RLIMIT_NPROC, 1);
    EXPECT_TRUE(contains(message_of(thrown_by(use_a_pool_fully)), "process"));
    EXPECT_TRUE(contains(message_of(thrown_by([] { ThreadPool(1).submit(echo, 1).result(); })), "thread"));
  });
}

TEST_F(HostResources, ThreadPoolThatCannotGrowUsesTheThreadsItHas) {
  in_host_process([] {
    drop_root();
    ThreadPool pool(4);
    const IntFuture busy = pool.submit(hold);
    board().started.wait_for(1);
    const SoftLimit limit(RLIMIT_NPROC, 1);
    IntFuture queued;
    EXPECT_EQ(describe(thrown_by([&] { queued = pool.submit(echo, 1); })), "no error");
    board().released.add();
    EXPECT_EQ(outcome(queued), "1");
  });
}

TEST_F(HostResources, ForkFailingForAWhileOnlyShrinksThePool) {
  in_host_process([] {
    drop_root();
    ProcessPool pool(2);
    {
      const SoftLimit no_forks(RLIMIT_NPROC, 1, parent_of(pool.worker_pids().at(0)));
      EXPECT_EQ(outcome(pool.submit(die, Death::null_write)), by_signal(SIGSEGV));
      for (const int id : first_ids(100))
        EXPECT_EQ(outcome(pool.submit(answer_after, id, 1000)), answered(id));
      EXPECT_EQ(pool.worker_pids().size(), 1U);
    }
    const std::vector<IntFuture> side_by_side{pool.submit(hold), pool.submit(hold)};
    board().started.wait_for(2);
    board().released.add();
  });
}

TEST_F(HostResources, TaskWaitsWhileTheOnlyWorkerCannotBeReplaced) {
  in_host_process([] {
    drop_root();
    ProcessPool pool(1);
    IntFuture waiting;
    {
      const SoftLimit no_forks(RLIMIT_NPROC, 1, parent_of(pool.worker_pids().at(0)));
      EXPECT_EQ(outcome(pool.submit(die, Death::null_write)), by_signal(SIGSEGV));
      waiting = pool.submit(echo, 1);
      EXPECT_EQ(describe(thrown_by([&] { static_cast<void>(waiting.result(100ms)); })), "TimeoutError");
    }
    EXPECT_EQ(outcome(waiting), "1");
  });
}

TEST_F(HostResources, HostWithNoDescriptorToSpareStillLearnsOfACrashAndRecovers) {
  in_host_process([] {
    ProcessPool pool(1);
    {
      const SoftLimit none_to_spare(RLIMIT_NOFILE, 3);
      EXPECT_EQ(outcome(pool.submit(die, Death::exit_3)), "exit 3");
    }
    use_fully(pool);
  });
}

}  // namespace
}  // namespace faults
