#pragma once

#include <mpi.h>

#include <concepts>

#include "isopool/isopool.hpp"

namespace isopool {

/// Runs tasks in worker processes on every rank of an MPI job, so that one which crashes ends no rank.
///
/// `PoolOptions::max_workers` counts the workers of one rank, and `max_workers()` those of all. Workers see
/// their own rank's memory as it was before its first pool, so the initializer must be a task.
class MpiPoolExecutor : public detail::BasicExecutor<detail::WireCalls<false>> {
 public:
  /// The first of these starts MPI if need be, and returns only on rank 0. The other ranks serve this pool
  /// and all later ones until rank 0 ends, and then exit.
  MpiPoolExecutor();
  explicit MpiPoolExecutor(int max_workers);
  explicit MpiPoolExecutor(const PoolOptions& options);

  /// For a program that starts MPI itself, with MPI_THREAD_SERIALIZED or more. Call one of these on rank 0 of
  /// the communicator and `serve()` on the others. MPI_Finalize kills what the pool is still running.
  MpiPoolExecutor(MPI_Comm communicator, const PoolOptions& options);
  MpiPoolExecutor(MPI_Comm communicator, int max_workers);
  template <std::same_as<MPI_Comm> Communicator>  // where that is an int, the one for an int does this
  explicit MpiPoolExecutor(Communicator communicator) : MpiPoolExecutor(communicator, PoolOptions{}) {}
};

/// Runs this rank's share of the pool that rank 0 of the communicator makes, and returns when that has shut
/// down. Throws BrokenExecutor, as the pool's constructor does, if the ranks run different programs.
/// It also throws that, after killing its workers, if this rank has been given up or has lost rank 0.
void serve(MPI_Comm communicator);

/// As above, with workers from a server that was made before MPI was started. Rank 0 names its own in
/// `PoolOptions::fork_server`.
void serve(MPI_Comm communicator, ForkServer& fork_server);

}  // namespace isopool
