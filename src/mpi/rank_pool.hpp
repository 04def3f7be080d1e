#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "isopool/fork_server.hpp"
#include "mpi/clock_offset.hpp"
#include "mpi/host_relay.hpp"
#include "mpi/protocol.hpp"
#include "mpi/rank_table.hpp"
#include "mpi/relay_job.hpp"
#include "mpi/transport.hpp"
#include "os/thread.hpp"
#include "process/process_pool.hpp"

namespace isopool::detail::mpi {

/// One rank's part of one pool: a process pool that takes its commands from rank 0. Timeouts and the
/// replacing of workers are that pool's business. For the thread that calls MPI.
class RankPool {
 public:
  RankPool(PoolId id, const RankTable& rank_table, ForkServer& fork_server, EventCount& wakeup);
  RankPool(const RankPool&) = delete;
  RankPool& operator=(const RankPool&) = delete;
  ~RankPool();

  void handle(const Message& commands);
  /// Tells rank 0 what has happened since the last call. Returns false after the last report.
  [[nodiscard]] bool advance(Transport& transport);
  /// Kills the workers and waits for that, with no word to rank 0.
  void abandon();

 private:
  struct KnownTask {
    const TaskEntry* entry;  // null if this rank lacks it
    std::string name;
  };
  struct KnownArray {
    std::weak_ptr<Extent> extent;
    /// Null on rank 0, which shares the original. A hold on that would keep it from ever being forgotten.
    std::shared_ptr<Extent> copy;
  };

  void handle(const command::Open& open, MessageReader& reader);
  void handle(const command::DefineTask& definition, MessageReader& reader);
  void handle(const command::StoreArray& store, MessageReader& reader);
  void handle(const command::FreeArray& release, MessageReader& reader);
  void handle(const command::Run& run, MessageReader& reader);
  void handle(const command::Question& question, MessageReader& reader);
  void handle(const command::Close& close, MessageReader& reader);
  void handle(const command::Time& time, MessageReader& reader);
  void handle(const command::RaiseFlow& raise, MessageReader& reader);
  void handle(const command::EndLane& end, MessageReader& reader);
  void handle(const command::Spare& spare, MessageReader& reader);
  void handle(const command::Reply& reply, MessageReader& reader);

  /// Throws UnregisteredTask if this rank lacks it.
  [[nodiscard]] const TaskEntry* entry_of(TaskId task) const;
  void report_entry(OutcomeQueue::Entry& entry);
  void report_error(const Report& report, const std::exception_ptr& cause);
  void report_condition();
  void report_lost_lanes();

  const RankTable& rank_table_;
  ForkServer& fork_server_;
  EventCount& wakeup_;
  OutcomeQueue outcomes_;
  HostRelay host_relay_{outcomes_};
  std::shared_ptr<const ServerCode> code_;  // null for a spawned server, which loads what it lacks
  std::shared_ptr<ProcessPool> pool_;       // null if it could not be made

  std::unordered_map<TaskId, KnownTask> tasks_;
  std::unordered_map<ArrayId, KnownArray> arrays_;
  std::unordered_map<SliceId, std::shared_ptr<RelayJob>> jobs_;  // until all their items are reported

  struct KnownLane {
    std::shared_ptr<Lane> lane = std::make_shared<Lane>(Lane::Kind::dedicated);
    bool is_reported_lost = false;
  };
  std::unordered_map<LaneId, KnownLane> lanes_;

  int first_worker_index_ = 0;
  Clock::time_point arrival_;  // of the commands being handled
  LeastDelay delay_;

  Message reports_;
  std::vector<report::Answer> answers_;
  report::Workers reported_workers_;
  std::uint64_t spare_ = 0;  // as last commanded
  std::exception_ptr reported_spare_failure_;
  bool has_reported_breakdown_ = false;

  os::Thread closer_;  // waits for the workers to end, so that other pools need not
  std::atomic<bool> is_closed_ = false;
};

}  // namespace isopool::detail::mpi
