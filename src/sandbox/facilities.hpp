// What the kernel offers a sandbox. Each function throws SandboxUnavailable, and names what is missing.
#pragma once

#include <limits>
#include <string>

namespace isopool::detail {

/// Tests lower these, to see what happens on another system. Nothing can be raised above what is there.
struct FacilityCaps {
  int landlock_version = std::numeric_limits<int>::max();
  bool has_seccomp = true;
  bool has_libseccomp = true;
};
[[nodiscard]] FacilityCaps& facility_caps() noexcept;

[[noreturn]] void refuse_sandbox(const std::string& cause);

void require_seccomp();
/// Returns its version, which is at least 1.
[[nodiscard]] int require_landlock();

}  // namespace isopool::detail
