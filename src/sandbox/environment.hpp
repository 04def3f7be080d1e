#pragma once

#include <span>
#include <string>
#include <vector>

#include "isopool/sandbox.hpp"

namespace isopool::detail {

/// Returns the sandbox's own entries, a TMPDIR, and the program's entries for locale and time zone. Where a
/// name comes twice, the sandbox's last entry wins.
[[nodiscard]] std::vector<std::string> sandboxed_environment(const Sandbox& sandbox,
                                                             std::span<const std::string> of_program);

}  // namespace isopool::detail
