// How a process comes to be a node.
#pragma once

#include <memory>

#include "isopool/fork_server.hpp"
#include "mpi/node.hpp"

namespace isopool::detail::mpi {

/// The first call starts MPI if need be, and returns only on rank 0. The other ranks serve until rank 0 exits
/// or finalizes MPI, and then exit. Workers come from the first call's `fork_server`, or a new one if null.
[[nodiscard]] std::shared_ptr<Node> join_world(ForkServer* fork_server);

/// For a program that starts MPI itself. Collective. Throws InvalidStateError unless MPI is running, and
/// std::invalid_argument if this rank is not in the role that its caller takes.
[[nodiscard]] std::shared_ptr<Node> join_for_one_pool(MPI_Comm communicator, bool as_rank_0,
                                                      ForkServer* fork_server);

}  // namespace isopool::detail::mpi
