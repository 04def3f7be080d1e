// MPI must be finalized on the thread that started it. Any thread may make the first pool, and any may exit.
#pragma once

#include "isopool/timeout.hpp"

namespace isopool::detail::mpi {

/// Starts MPI on a thread that only waits to finalize it. That happens as the program exits.
void start_mpi();

/// On a rank that is about to exit. Waits at most that long, since MPI_Finalize may wait for a lost rank.
void finalize_mpi(Timeout patience);

/// On rank 0, once it has parted from the other ranks. A launcher would wait for a frozen rank for ever, so
/// if there may be one, the program ends the job by MPI_Abort, with its own status.
void note_parting(bool may_have_frozen_rank, Timeout rank_timeout) noexcept;

[[nodiscard]] bool has_mpi_started() noexcept;
[[nodiscard]] bool has_mpi_ended() noexcept;

}  // namespace isopool::detail::mpi
