#pragma once

#include <memory>

#include "mpi/node.hpp"

namespace isopool::detail::mpi {

/// Closes a node of rank 0 when the program finalizes MPI or exits, if it is still open by then. Otherwise
/// the other ranks would wait for ever.
void close_at_the_end(const std::shared_ptr<Node>& node);

}  // namespace isopool::detail::mpi
