// What a task can ask about itself, on any executor, from the thread that runs it.
#pragma once

#include <cstdint>

namespace isopool::this_task {

/// Whether somebody has asked this task to stop. False outside a task.
[[nodiscard]] bool stop_requested() noexcept;

/// From 0 to `max_workers()` - 1; a replacement takes over the index of the worker it replaces.
/// Throws InvalidStateError outside a task or initializer.
[[nodiscard]] int worker_index();

/// Never repeats within a pool, which makes it a good seed.
/// Throws InvalidStateError outside a task or initializer.
[[nodiscard]] std::uint64_t worker_serial();

/// The task's `TaskOptions::tag`. In a HostFunction it is that of the calling task, and elsewhere zero.
[[nodiscard]] std::uint64_t tag() noexcept;

}  // namespace isopool::this_task
