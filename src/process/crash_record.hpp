// Reads what a worker has recorded as it died. Its task may have written anything there, so all of it is a
// hint: it is copied once, and no address or name in it is followed.
#pragma once

#include <span>
#include <string>

#include "channel/mailbox.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {

void add_frames(CrashReport& report, std::span<const CrashTrace::Frame> frames);

/// For a sandboxed worker that has died of SIGSYS. Such as "made a forbidden system call, execve".
[[nodiscard]] std::string describe_forbidden_call(CrashTrace::SystemCall call);

}  // namespace isopool::detail
