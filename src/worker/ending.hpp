// How a worker ends: with its own clean-up but none of the host's, and never later than its fork server.
#pragma once

#include "os/descriptor.hpp"

namespace isopool::detail {

/// In the fork server. From now on `exit` runs only the handlers and static destructors that are registered
/// later, and the ELF destructors of libraries that are loaded later. Those are a worker's own.
void hide_exit_handlers_of_host();

/// The kernel forgets this whenever the process changes its user.
void die_with_parent() noexcept;
/// Has the kernel kill this process when the other end of the pipe is closed, whatever user it is by then.
void die_when_closed(const os::Descriptor& read_end) noexcept;

/// Runs the thread's destructors, then the exit handlers.
[[noreturn]] void exit_in_order();

}  // namespace isopool::detail
