// Which files a sandboxed worker may open.
#pragma once

#include "isopool/sandbox.hpp"
#include "os/descriptor.hpp"

namespace isopool::detail {

/// Makes a Landlock ruleset of the sandbox's paths, the system's public data and the libraries that the
/// program has loaded. Throws SandboxUnavailable, or std::system_error for a path that cannot be opened.
[[nodiscard]] os::Descriptor make_ruleset(const Sandbox& sandbox);

/// Each call makes a domain of its own, so no worker can trace or read another. Close the ruleset afterwards,
/// since its holder could add rules for later workers.
void enter_ruleset(const os::Descriptor& ruleset);

}  // namespace isopool::detail
