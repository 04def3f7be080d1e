// MPI must be finalized on the thread that started it. Any thread may make the first pool, and any may exit.
#pragma once

#include "isopool/timeout.hpp"

namespace isopool::detail::mpi {

/// Starts MPI on a thread that only waits to finalize it. That happens as the program exits.
void start_mpi();

/// Whether `start_mpi()` has started it, and it is still this library's to finalize.
[[nodiscard]] bool owns_mpi() noexcept;

/// On a rank that is about to exit. Waits at most that long, since MPI_Finalize may wait for a lost rank.
void finalize_mpi(Timeout patience);

/// Takes the place of that if rank 0 is to end the job by MPI_Abort. Waits at most that long for it.
void await_abort(Timeout patience);

/// On rank 0, once it has parted from the other ranks. A launcher would wait for a frozen rank for ever, so
/// if there may be one, the program ends the job by MPI_Abort, with its own status.
void note_parting(bool will_abort, Timeout rank_timeout) noexcept;

/// On rank 0, as MPI_Finalize begins. Ends the job if the call would never return.
void abort_if_finalizing_would_hang() noexcept;

[[nodiscard]] bool has_mpi_started() noexcept;
[[nodiscard]] bool has_mpi_ended() noexcept;

}  // namespace isopool::detail::mpi
