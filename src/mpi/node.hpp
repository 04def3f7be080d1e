#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "future/event_count.hpp"
#include "isopool/fork_server.hpp"
#include "mpi/communicator.hpp"
#include "mpi/rank_loss.hpp"
#include "mpi/rank_pool.hpp"
#include "mpi/rank_table.hpp"
#include "mpi/transport.hpp"
#include "os/mutex.hpp"
#include "os/thread.hpp"
#include "process/server_process.hpp"

namespace isopool::detail::mpi {

class MpiPool;

/// This rank among those of a communicator. One thread carries the messages of the rank pools and, on
/// rank 0, of the pools, and runs no code of the user's. Only the Heartbeat calls MPI beside it.
class Node : public std::enable_shared_from_this<Node> {
 public:
  enum class Lifetime : bool { one_pool, until_closed };

  /// Why a rank other than 0 has stopped serving.
  struct Parting {
    enum class Kind : std::uint8_t { agreed, dismissed, lost_rank_0 };
    Kind kind = Kind::agreed;
    std::string cause{};
    Timeout patience{};  // for rank 0 to end
    bool awaits_abort = false;
  };

  /// Collective. Throws BrokenExecutor, on every rank, unless they can work together.
  Node(MPI_Comm communicator, std::shared_ptr<ServerProcess> server, Lifetime lifetime);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  [[nodiscard]] const RankTable& rank_table() const noexcept { return rank_table_; }
  [[nodiscard]] Lifetime lifetime() const noexcept { return lifetime_; }
  [[nodiscard]] const ServerCode& code() const noexcept { return *code_; }
  /// Of the thread that joined.
  [[nodiscard]] const ProcessSettings& first_settings() const noexcept { return first_settings_; }
  /// Wakes the serving thread.
  [[nodiscard]] EventCount& wakeup() noexcept { return wakeup_; }

  /// Any thread: there was no memory for something that a rank waits for, so the job cannot go on.
  void note_lost_message() noexcept {
    has_lost_message_ = true;
    wakeup_.notify();
  }

  /// Returns when rank 0 has sent its last command, or is out of reach. After that the node has no worker,
  /// and makes no MPI call.
  void serve() noexcept;
  [[nodiscard]] const Parting& parting() const noexcept { return parting_; }

  // On rank 0.

  /// Serves on a thread of the node's own, until the program finalizes MPI or exits at the latest.
  void start();
  /// Throws ShutdownError once the node is closing.
  void adopt(std::shared_ptr<MpiPool> pool);
  /// Kills what the pools are still running, dismisses the other ranks, and waits for the thread. Repeatable.
  void close();
  /// Returns the ranks that have been given up so far.
  [[nodiscard]] std::vector<int> lost_ranks();

 private:
  using Pools = std::map<PoolId, std::shared_ptr<MpiPool>>;

  /// Returns false if this rank has lost rank 0.
  [[nodiscard]] bool exchange_messages();
  void deliver(const Transport::Arrival& arrival, ForkServer& fork_server);
  void read_reports(const Transport::Arrival& arrival);
  void advance_pools();
  /// Returns false if this rank has lost rank 0.
  [[nodiscard]] bool handle_losses();
  [[nodiscard]] Pools pools();

  std::optional<Communicator> communicator_;
  const RankTable rank_table_;
  const Lifetime lifetime_;
  std::shared_ptr<ServerProcess> server_;
  const std::shared_ptr<const ServerCode> code_ = server_->code();
  const ProcessSettings first_settings_ = ProcessSettings::capture();
  EventCount wakeup_;
  std::atomic<bool> has_lost_message_ = false;

  // The serving thread's own. An exception must not destroy the first two, since MPI may be using their
  // buffers.
  std::optional<Heartbeat> heartbeat_;
  std::optional<Transport> transport_;
  std::map<PoolId, RankPool> rank_pools_;
  std::vector<RankLoss> losses_;
  std::optional<Timeout> rank_timeout_;  // as last given to the Heartbeat
  Parting parting_;
  bool has_last_command_ = false;

  os::Mutex mutex_;
  Pools pools_ ISOPOOL_GUARDED_BY(mutex_);
  std::vector<int> lost_ranks_ ISOPOOL_GUARDED_BY(mutex_);
  bool is_closing_ ISOPOOL_GUARDED_BY(mutex_) = false;

  std::mutex join_mutex_;
  os::Thread thread_;
};

}  // namespace isopool::detail::mpi
