#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>
#include <thread>
#include <utility>

#include "sandbox/facilities.hpp"
#include "sandbox/probe.hpp"
#include "support/checks.hpp"
#include "support/sanitized.hpp"

namespace isopool::test {
namespace {

class RefusedStart : public ProbeTest {
 protected:
  std::exception_ptr error_with(detail::FacilityCaps caps) {
    const detail::FacilityCaps before = std::exchange(detail::facility_caps(), caps);
    std::exception_ptr error = thrown_by([&] { const ProcessPoolExecutor pool(options_); });
    detail::facility_caps() = before;
    return error;
  }
};

TEST_F(RefusedStart, EachMissingFacilityIsNamed) {
  EXPECT_TRUE(holds<SandboxUnavailable>(error_with({.landlock_version = 0}), "no Landlock"));
  EXPECT_TRUE(holds<SandboxUnavailable>(error_with({.has_seccomp = false}), "no seccomp"));
  EXPECT_TRUE(holds<SandboxUnavailable>(error_with({.has_libseccomp = false}), "libseccomp"));
  for (int version = 1; version <= 7; ++version)
    EXPECT_EQ(error_with({.landlock_version = version}), nullptr) << version;
}

TEST_F(RefusedStart, AMissingPathIsNamed) {
  options_.sandbox = Sandbox{.read = {hidden_ + "/absent"}};
  EXPECT_TRUE(holds<std::system_error>(error_with({}), hidden_ + "/absent"));
  options_.sandbox = Sandbox{.write = {hidden_ + "/absent"}};
  EXPECT_TRUE(holds<std::system_error>(error_with({}), hidden_ + "/absent"));
}

#ifndef ISOPOOL_TEST_SANITIZED
[[maybe_unused]] const bool starts_thread_at_fork =
    std::getenv("ISOPOOL_TEST_THREAD_AT_FORK") != nullptr &&
    ::pthread_atfork(nullptr, nullptr, [] { std::thread(::pause).detach(); }) == 0;

TEST_F(RefusedStart, AWorkerWithAThreadThatWouldStayFreeRunsNothing) {
  options_.sandbox->environment = {"ISOPOOL_TEST_THREAD_AT_FORK=1"};
  EXPECT_TRUE(holds<std::system_error>(error_with({}), "no fork handler may start a thread"));
}
#endif

}  // namespace
}  // namespace isopool::test
