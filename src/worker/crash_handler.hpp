#pragma once

#include <csignal>

#include "channel/mailbox.hpp"

namespace isopool::detail {

/// Call this in the host before it forks. The unwinder's first use binds symbols, which a signal handler must
/// not, and passes a `pthread_once`. Under ThreadSanitizer, children wait for ever at one that another thread
/// was passing during the fork.
void set_up_unwinder() noexcept;

/// From now on a fault records its origin and the stack's addresses in `trace`, then ends the process
/// as it would have.
void record_crashes_in(CrashTrace& trace);
/// The same for the other signals that would end it. Their origin matters only until the worker is ready.
void record_terminations() noexcept;
/// Gives those their default action back.
void record_only_faults() noexcept;

[[nodiscard]] bool is_crash_handler(const struct sigaction& action) noexcept;

// For signal handlers.

/// Whether this process was forked from the one that called `record_crashes_in()`, and so has its handlers
/// but not its mailbox.
[[nodiscard]] bool is_tasks_child() noexcept;
/// Whether another process or the terminal sent it.
[[nodiscard]] bool is_from_outside(const siginfo_t& origin) noexcept;
[[noreturn]] void die_of(int signal) noexcept;
/// Records the stack that the signal has interrupted, and dies of SIGKILL.
[[noreturn]] void record_stack_and_die() noexcept;

}  // namespace isopool::detail
