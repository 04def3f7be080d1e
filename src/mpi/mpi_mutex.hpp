#pragma once

#include <mutex>

namespace isopool::detail::mpi {

/// Held for each MPI call of this library, since MPI_THREAD_SERIALIZED allows one at a time in a process.
/// Nothing under it waits for another rank, or takes another lock.
[[nodiscard]] inline std::mutex& mpi_mutex() noexcept {
  static constinit std::mutex mutex;
  return mutex;
}

}  // namespace isopool::detail::mpi
