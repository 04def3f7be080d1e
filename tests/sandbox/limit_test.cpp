#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <vector>

#include "sandbox/probe.hpp"
#include "support/checks.hpp"
#include "support/sanitized.hpp"

namespace isopool::test {
namespace {

class LimitGuard : public ProbeTest {
 protected:
  static constexpr std::size_t limit = std::size_t{64} << 20;

  LimitGuard() { options_.memory_limit = limit; }

  // No page is touched.
  template <int Protection, std::size_t Size>
  static int map_after_raising_limits(const std::string& /*aim*/) {
    for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
      const rlimit none{RLIM_INFINITY, RLIM_INFINITY};
      ::setrlimit(resource, &none);
    }
    return error_of(
        ::syscall(SYS_mmap, nullptr, Size, Protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L));
  }
};

TEST_F(LimitGuard, ATaskCannotRaiseItsMemoryLimit) {
  EXPECT_TRUE(is_allowed(map_after_raising_limits<PROT_WRITE, limit / 2>));
  EXPECT_TRUE(is_refused(map_after_raising_limits<PROT_WRITE, 4 * limit>));
}

#ifndef ISOPOOL_TEST_SANITIZED
TEST_F(LimitGuard, AddressSpaceIsLimitedToo) {
  EXPECT_TRUE(is_refused(map_after_raising_limits<PROT_READ, 16 * limit>));
}

TEST_F(LimitGuard, AFailedAllocationIsReported) {
  const Probe allocate = [](const std::string&) { return int{std::vector<char>(2 * limit).back()}; };
  EXPECT_TRUE(holds<MemoryLimitExceeded>(submit_probe(sandboxed(), allocate).exception()));
}

TEST_F(LimitGuard, AWorkerThatLeaksIsReplaced) {
  const Probe leak_slowly = [](const std::string& aim) {
    ::usleep(1000);  // so that the worker looks at its memory afterwards
    return map_after_raising_limits<PROT_WRITE, limit / 2>(aim);
  };
  const Probe own_pid = [](const std::string&) { return ::getpid(); };
  const int first = run_probe(sandboxed(), own_pid);
  EXPECT_EQ(run_probe(sandboxed(), own_pid), first);
  EXPECT_TRUE(is_allowed(leak_slowly));
  EXPECT_NE(run_probe(sandboxed(), own_pid), first);
}
#endif

TEST_F(LimitGuard, DescriptorsAreLimited) {
  const Probe use_high_number = [](const std::string&) {
    const rlimit more{1100, 1100};
    return error_of(::setrlimit(RLIMIT_NOFILE, &more) != 0 ? -1 : ::fcntl(STDIN_FILENO, F_DUPFD, 1050));
  };
  EXPECT_TRUE(is_refused(use_high_number));
}

TEST_F(LimitGuard, AWorkerHasNoPrivilegeAndLeavesNoCore) {
  const Probe count_capabilities = [](const std::string&) {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> sets{};
    if (::syscall(SYS_capget, &header, sets.data()) != 0) return -1;
    return std::popcount(sets[0].permitted) + std::popcount(sets[1].permitted);
  };
  EXPECT_EQ(run_probe(sandboxed(), count_capabilities), 0);
  EXPECT_EQ(run_probe(unconfined(), count_capabilities), count_capabilities({}));
  EXPECT_EQ(
      run_probe(sandboxed(), [](const std::string&) { return ::prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L); }),
      1);
  const Probe is_dumpable = [](const std::string&) { return ::prctl(PR_GET_DUMPABLE); };
  EXPECT_EQ(run_probe(sandboxed(), is_dumpable), 0);
  EXPECT_EQ(run_probe(unconfined(), is_dumpable), 1);
}

}  // namespace
}  // namespace isopool::test
