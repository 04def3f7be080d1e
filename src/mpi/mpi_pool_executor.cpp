#include "isopool/mpi_pool_executor.hpp"

#include "mpi/joining.hpp"
#include "mpi/mpi_pool.hpp"
#include "os/fresh_run.hpp"

namespace isopool {
namespace {

namespace mpi = detail::mpi;

std::shared_ptr<detail::Backend> make_pool_on(MPI_Comm communicator, const PoolOptions& options) {
  const std::shared_ptr<mpi::Node> node = mpi::join_for_one_pool(communicator, true, options.fork_server);
  node->start();
  try {
    return mpi::MpiPool::create(node, options);
  } catch (...) {
    node->close();  // so that serve() returns on the other ranks
    throw;
  }
}

void serve_one_pool(MPI_Comm communicator, ForkServer* fork_server) {
  const std::shared_ptr<mpi::Node> node = mpi::join_for_one_pool(communicator, false, fork_server);
  node->serve();
  if (node->parting().kind != mpi::Node::Parting::Kind::agreed) throw BrokenExecutor(node->parting().cause);
}

std::shared_ptr<detail::Backend> make_pool_on_world(const PoolOptions& options) {
  // Any pool that is made now starts nothing, and this way MPI is not started either.
  if (os::is_initializing_again()) return detail::ProcessPool::create(options)->scheduler().share();
  return mpi::MpiPool::create(mpi::join_world(options.fork_server), options);
}

/// The workers are forked before the pool exists. This is what a task finds in its place.
std::shared_ptr<detail::Backend> make_stand_in() {
  return detail::ProcessPool::create({})->scheduler().share();
}

/// Where an MPI_Comm is an int, as in MPICH and its kin, the constructor for a number of workers gets those
/// too. These bits say what kind of object a handle is, and no number of workers has them.
template <class Communicator>
std::shared_ptr<detail::Backend> make_pool_for(int number, [[maybe_unused]] Communicator world) {
  if constexpr (std::same_as<Communicator, int>) {
    constexpr int object_kind = 0x3c000000;
    if (number == world || ((world & object_kind) != 0 && (number & object_kind) == (world & object_kind)))
      return make_pool_on(static_cast<Communicator>(number), {});
  }
  return make_pool_on_world({.max_workers = number});
}

}  // namespace

MpiPoolExecutor::MpiPoolExecutor() : MpiPoolExecutor(PoolOptions{}) {}

MpiPoolExecutor::MpiPoolExecutor(int max_workers) : BasicExecutor(make_stand_in()) {
  replace_backend(make_pool_for(max_workers, MPI_COMM_WORLD));
}

MpiPoolExecutor::MpiPoolExecutor(const PoolOptions& options) : BasicExecutor(make_stand_in()) {
  replace_backend(make_pool_on_world(options));
}

MpiPoolExecutor::MpiPoolExecutor(MPI_Comm communicator, const PoolOptions& options)
    : BasicExecutor(make_stand_in()) {
  replace_backend(make_pool_on(communicator, options));
}

MpiPoolExecutor::MpiPoolExecutor(MPI_Comm communicator, int max_workers)
    : MpiPoolExecutor(communicator, PoolOptions{.max_workers = max_workers}) {}

void serve(MPI_Comm communicator) { serve_one_pool(communicator, nullptr); }

void serve(MPI_Comm communicator, ForkServer& fork_server) { serve_one_pool(communicator, &fork_server); }

}  // namespace isopool
