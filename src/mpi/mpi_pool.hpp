#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "mpi/distributor.hpp"
#include "mpi/report_handler.hpp"
#include "mpi/transport.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail::mpi {

/// Rank 0's side of an MPI pool. It opens and closes the ranks' pools, and joins the parts:
///
///   Scheduler ──► Distributor ════ Transport ══► RankPool ──► ProcessPool      (on every rank, 0 too)
///   Scheduler ◄── ReportHandler ◄═ Transport ══ OutcomeQueue ◄── RelayJob
class MpiPool final : Runner {
 public:
  /// Returns once every rank has forked its workers.
  [[nodiscard]] static std::shared_ptr<Backend> create(const std::shared_ptr<Node>& node,
                                                       const PoolOptions& options);
  MpiPool(std::shared_ptr<Node> node, const PoolOptions& options, int workers);

  [[nodiscard]] Scheduler& scheduler() noexcept { return scheduler_; }

  // For the thread that calls MPI.

  /// Throws BadReport, once it has accepted those before the bad one.
  void read_reports(std::size_t rank, const Message& reports) ISOPOOL_UNLOCKED;
  /// Sends the commands that are waiting. Takes all losses so far. Returns false once the pool has closed on
  /// every rank.
  [[nodiscard]] bool advance(Transport& transport, std::span<const RankLoss> losses) ISOPOOL_UNLOCKED;

  const PoolId id;
  const Timeout rank_timeout;

 private:
  /// A lost rank counts as closed.
  enum class Stage : std::uint8_t { opening, open, closed };

  void admit(Job& job) override;
  void serve(Lane& lane) noexcept ISOPOOL_LOCKED override;
  void do_upkeep() noexcept ISOPOOL_LOCKED override;
  void withdraw(Job& job) noexcept ISOPOOL_LOCKED override;
  void send_flow(Job& job) noexcept ISOPOOL_LOCKED override;
  void update_all() noexcept ISOPOOL_LOCKED override;
  bool has_started(const Job& job) noexcept ISOPOOL_LOCKED override;
  std::size_t count_running(Lane& lane) noexcept ISOPOOL_LOCKED override;
  Occupancy occupancy() noexcept ISOPOOL_LOCKED override;
  bool can_go_on_alone() noexcept ISOPOOL_LOCKED override;
  void wake_for_request() noexcept override { wake_mpi_thread(); }
  void join() override;

  void wake_mpi_thread() noexcept;
  /// False if the workers are known to lack it.
  [[nodiscard]] bool may_have(const TaskEntry& task) const ISOPOOL_UNLOCKED;
  void write_open_commands(const PoolOptions& options, const std::vector<int>& workers) ISOPOOL_UNLOCKED;
  template <class Condition>
  void await_reports(Condition holds) noexcept ISOPOOL_LOCKED;
  template <class Write>
  void tell_ranks(Write write) noexcept ISOPOOL_LOCKED;
  /// Takes the reports that some thread may be waiting for.
  void accept(const Report& report, std::size_t rank, MessageReader& reader) ISOPOOL_LOCKED;
  void enter_stage(std::size_t rank, Stage stage) ISOPOOL_LOCKED;
  [[nodiscard]] bool have_all_reached(Stage stage) const noexcept ISOPOOL_LOCKED;

  const std::shared_ptr<Node> node_;
  const std::size_t ranks_;
  const bool spawns_;
  Scheduler scheduler_;
  Distributor distributor_;
  ReportHandler report_handler_{scheduler_, distributor_, *node_};
  EventCount heard_;  // an answer, or that a rank has opened or closed
  std::mutex join_mutex_;

  bool is_advancing_ ISOPOOL_GUARDED_BY(pool_lock) = false;  // the thread that calls MPI has the lock
  std::vector<Stage> stages_ ISOPOOL_GUARDED_BY(pool_lock){ranks_, Stage::opening};
  std::size_t known_losses_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::optional<Payload> opening_failure_ ISOPOOL_GUARDED_BY(pool_lock);  // an encoded exception
  std::optional<command::Close> closing_ ISOPOOL_GUARDED_BY(pool_lock);   // as last sent
};

}  // namespace isopool::detail::mpi
