// What a fork brings along from the host that a worker must not have.
#pragma once

#include <span>

#include "os/descriptor.hpp"
#include "worker/messages.hpp"

namespace isopool::detail {

/// Ignored signals stay ignored, as they would across an exec.
void forget_signal_handlers() noexcept;

/// Drops what the host has buffered in stdio but not written, so that it is not written twice.
void forget_buffered_output() noexcept;

/// Lets go of sockets, pipes and other pools' memory, but for the numbers in `own`. Their numbers stay
/// taken, so that using one fails with EBADF and never reaches a file that a task has opened since.
void forget_descriptors(std::span<const int> own);

/// Gives each source the number that it has in the host. A bystander is moved if it is in the way.
void restore_descriptors(std::span<os::Descriptor> sources, std::span<const KeptDescriptor> places,
                         std::span<os::Descriptor* const> bystanders);

}  // namespace isopool::detail
