// Which of the host's descriptors a worker has, and how it shares them.
#pragma once

#include <span>
#include <vector>

#include "os/descriptor.hpp"
#include "worker/messages.hpp"

namespace isopool::detail {

/// For a new fork server; the numbers in `own` are left alone. Lets go of sockets, pipes and other pools'
/// memory. Their numbers stay taken, as do those of closed standard streams, so that using one fails and
/// never reaches a file that a task has opened since. Opens afresh the files that are locked or open only for
/// reading, and returns the latter.
[[nodiscard]] std::vector<int> detach_from_host_files(std::span<const int> own);

/// For a new worker. Otherwise one worker's read would move another's position in the file.
void take_own_offsets(std::span<const int> readers);

/// For a spawned server: a static initializer has opened it, and a global may hold on to that number.
void reserve_descriptor(int number);
/// For a sandboxed worker. Returns those numbers, which stay taken but fail at every use.
[[nodiscard]] std::vector<int> disable_reserved_descriptors();
/// Throws if one of these would take a reserved number, and with it that global's reads and writes.
void check_places_are_free(std::span<const KeptDescriptor> places);

/// Gives each source the number that it has in the host. A bystander is moved if it is in the way.
void restore_descriptors(std::span<os::Descriptor> sources, std::span<const KeptDescriptor> places,
                         std::span<os::Descriptor* const> bystanders);

}  // namespace isopool::detail
