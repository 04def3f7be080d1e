#pragma once

#include "channel/mailbox.hpp"

namespace isopool::detail {

/// Due in the host before it forks. The unwinder's first use binds symbols, which a signal handler must not,
/// and passes a `pthread_once`. Under ThreadSanitizer, children wait for ever at one that another thread was
/// passing during the fork.
void set_up_unwinder() noexcept;

/// From now on a fatal signal records the stack's addresses in `trace`, then ends the process as it would
/// have.
void record_crashes_in(CrashTrace& trace);

}  // namespace isopool::detail
