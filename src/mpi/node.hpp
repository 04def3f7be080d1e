#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/signal.hpp"
#include "isopool/fork_server.hpp"
#include "mpi/communicator.hpp"
#include "mpi/post.hpp"
#include "mpi/roster.hpp"
#include "mpi/station.hpp"
#include "os/mutex.hpp"
#include "process/server_process.hpp"

namespace isopool::detail::mpi {

class MpiPool;

/// This rank among those of a communicator. One thread makes all its MPI calls: it carries the letters of the
/// stations and, on rank 0, of the pools, and runs no code of the user's.
class Node : public std::enable_shared_from_this<Node> {
 public:
  enum class Tenure : bool { one_pool, until_closed };

  /// Collective. Throws BrokenExecutor, on every rank, unless they can work together.
  Node(MPI_Comm communicator, std::shared_ptr<ServerProcess> server, Tenure tenure);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  [[nodiscard]] const Roster& roster() const noexcept { return roster_; }
  [[nodiscard]] Tenure tenure() const noexcept { return tenure_; }
  /// Only while the node is serving.
  [[nodiscard]] const ServerProcess& server() const noexcept { return *server_; }
  /// Wakes the serving thread.
  [[nodiscard]] Signal& bell() noexcept { return bell_; }

  /// Returns when rank 0 has said farewell. After that the node makes no MPI call.
  void serve() noexcept;

  // On rank 0.

  /// Serves on a thread of the node's own, until the program finalizes MPI or exits at the latest.
  void start();
  /// Throws ShutdownError once the node is closing.
  void adopt(std::shared_ptr<MpiPool> pool);
  /// Kills what the pools are still running, dismisses the other ranks, and waits for the thread. Repeatable.
  void close();

 private:
  using Pools = std::map<PoolId, std::shared_ptr<MpiPool>>;

  void exchange_letters();
  void deliver(const Post::Arrival& arrival, ForkServer& fork_server);
  void advance_pools(Post& post);
  [[nodiscard]] Pools pools();

  std::optional<Communicator> communicator_;
  const Roster roster_;
  const Tenure tenure_;
  std::shared_ptr<ServerProcess> server_;
  Signal bell_;

  // The serving thread's own.
  std::map<PoolId, Station> stations_;
  bool has_said_farewell_ = false;
  bool is_dismissed_ = false;

  os::Mutex mutex_;
  Pools pools_;              // guarded by mutex_
  bool is_closing_ = false;  // the same

  std::mutex join_mutex_;
  std::thread thread_;
};

}  // namespace isopool::detail::mpi
