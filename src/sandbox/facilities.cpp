#include "sandbox/facilities.hpp"

#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "isopool/errors.hpp"
#include "sandbox/landlock.hpp"

namespace isopool::detail {

FacilityCaps& facility_caps() noexcept {
  static constinit FacilityCaps caps;
  return caps;
}

void refuse_sandbox(const std::string& cause) {
  throw SandboxUnavailable("isopool cannot make a sandbox, since " + cause);
}

void require_seccomp() {
#if !(defined(__x86_64__) || defined(__aarch64__)) || defined(__ILP32__)
  refuse_sandbox("its list of system calls is for x86-64 and aarch64 only");
#endif
  // Only a kernel that takes filters gets as far as reading this one.
  const bool takes_filters =
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, nullptr) != 0 && errno == EFAULT;
  if (takes_filters && facility_caps().has_seccomp) return;
  refuse_sandbox(
      "this system has no seccomp filters; it needs a kernel with CONFIG_SECCOMP_FILTER, and no emulator "
      "such as qemu-user or valgrind");
}

int require_landlock() {
  const long version = ::syscall(landlock::create_ruleset_call, nullptr, 0L, landlock::ask_for_version);
  if (version < 0 && errno == EOPNOTSUPP)
    refuse_sandbox("Landlock is switched off in this kernel; add landlock to its lsm= boot option");
  const int usable = std::min(static_cast<int>(version), facility_caps().landlock_version);
  if (usable >= 1) return usable;
  refuse_sandbox(
      "this system has no Landlock; it needs Linux 5.13 with CONFIG_SECURITY_LANDLOCK, and a container that "
      "allows Landlock's system calls");
}

}  // namespace isopool::detail
