#include "mpi/joining.hpp"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <string>

#include "isopool/errors.hpp"
#include "mpi/main_thread.hpp"
#include "mpi/mpi_mutex.hpp"
#include "os/fork.hpp"

namespace isopool::detail::mpi {
namespace {

int rank_in(MPI_Comm communicator) noexcept {
  const std::lock_guard lock(mpi_mutex());
  int rank = 0;
  MPI_Comm_rank(communicator, &rank);
  return rank;
}

std::shared_ptr<ServerProcess> server_from(ForkServer* fork_server) {
  return fork_server != nullptr ? ForkServerAccess::process_of(*fork_server)
                                : std::make_shared<ServerProcess>(StartMethod::fork);
}

/// Never destroyed, since pools may be static objects themselves.
class World {
 public:
  static World& instance() {
    static World& world = *new World;
    return world;
  }

  std::shared_ptr<Node> join(ForkServer* fork_server) {
    if (is_inherited()) {
      throw InvalidStateError(
          "a worker or a forked child cannot use MPI; a task that needs a pool makes a ProcessPoolExecutor");
    }
    const std::lock_guard lock(mutex_);
    if (has_mpi_ended()) throw InvalidStateError("MPI has been finalized, and cannot be started again");
    if (!node_ && !refusal_) start(server_from(fork_server));
    if (refusal_) std::rethrow_exception(refusal_);
    return node_;
  }

 private:
  [[nodiscard]] bool is_inherited() const noexcept { return epoch_ != os::process_epoch(); }

  /// The server is forked before MPI starts, so workers have none of its threads, sockets or pinned memory.
  void start(std::shared_ptr<ServerProcess> server) {
    if (!has_mpi_started()) start_mpi();
    const bool is_rank_0 = rank_in(MPI_COMM_WORLD) == 0;
    std::shared_ptr<Node> node;
    try {
      node = std::make_shared<Node>(MPI_COMM_WORLD, std::move(server), Node::Lifetime::until_closed);
      is_rank_0 ? node->start() : node->serve();
    } catch (const BrokenExecutor&) {
      refusal_ = std::current_exception();
    }
    if (!is_rank_0) end_rank(node ? node->parting() : Node::Parting{});
    node_ = std::move(node);
  }

  /// How the job went is for rank 0 to say.
  [[noreturn]] static void end_rank(const Node::Parting& parting) {
    using Kind = Node::Parting::Kind;
    if (parting.kind == Kind::lost_rank_0) {
      static_cast<void>(std::fflush(nullptr));
      std::_Exit(EXIT_FAILURE);  // MPI_Finalize would wait for that rank
    }
    // A launcher may end the job if a rank exits before the others have finalized, and rank 0 is still at
    // work.
    const Timeout patience = parting.kind == Kind::dismissed ? Timeout() : parting.patience;
    parting.awaits_abort ? await_abort(patience) : finalize_mpi(patience);
    std::exit(EXIT_SUCCESS);
  }

  std::uint32_t epoch_ = os::process_epoch();
  std::mutex mutex_;
  std::shared_ptr<Node> node_;
  std::exception_ptr refusal_;  // why the ranks cannot work together
};

}  // namespace

std::shared_ptr<Node> join_world(ForkServer* fork_server) { return World::instance().join(fork_server); }

std::shared_ptr<Node> join_for_one_pool(MPI_Comm communicator, bool as_rank_0, ForkServer* fork_server) {
  if (!has_mpi_started() || has_mpi_ended()) {
    throw InvalidStateError(
        "a communicator can be used only between MPI_Init_thread and MPI_Finalize; without one, the pool "
        "starts MPI itself");
  }
  if (communicator == MPI_COMM_NULL)
    throw std::invalid_argument("isopool: the communicator is MPI_COMM_NULL");
  if (const int rank = rank_in(communicator); (rank == 0) != as_rank_0) {
    throw std::invalid_argument(
        "isopool: rank 0 of a communicator makes the MpiPoolExecutor and the others call "
        "serve(), but this is rank " +
        std::to_string(rank));
  }
  return std::make_shared<Node>(communicator, server_from(fork_server), Node::Lifetime::one_pool);
}

}  // namespace isopool::detail::mpi
