// A task calls these functions to ask about itself. They work on every pool, on the thread that runs the
// task.
#pragma once

#include <cstdint>

namespace isopool::this_task {

/// Returns true if this task has been asked to stop. Outside a task it returns false.
[[nodiscard]] bool stop_requested() noexcept;

/// Returns this worker's index, from 0 to `max_workers()` - 1. A replacement worker takes over the index of
/// the one that it replaces. Throws InvalidStateError outside a task or initializer, and in an actor or a
/// spare worker.
[[nodiscard]] int worker_index();

/// Returns a number that no other worker of this pool has had or will have, which makes it a good seed.
/// Throws InvalidStateError outside a task or initializer.
[[nodiscard]] std::uint64_t worker_serial();

/// Returns this task's `TaskOptions::tag`. In a host function it returns the calling task's tag, and anywhere
/// else 0.
[[nodiscard]] std::uint64_t tag() noexcept;

}  // namespace isopool::this_task
