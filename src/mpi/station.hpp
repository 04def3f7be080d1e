#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "isopool/fork_server.hpp"
#include "mpi/post.hpp"
#include "mpi/protocol.hpp"
#include "mpi/relay_job.hpp"
#include "mpi/roster.hpp"
#include "process/process_pool.hpp"

namespace isopool::detail::mpi {

/// One rank's part of one pool: a process pool that takes its orders from rank 0. Timeouts, retries and the
/// replacing of workers are that pool's business. For the thread that calls MPI.
class Station {
 public:
  Station(PoolId id, const Roster& roster, ForkServer& fork_server, Signal& bell);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;
  ~Station();

  void obey(const Letter& orders);
  /// Tells rank 0 what has happened since the last call. Returns false after the last report.
  [[nodiscard]] bool advance(Post& post);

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

  void obey(const order::Open& open, LetterReader& reader);
  void obey(const order::DefineTask& definition, LetterReader& reader);
  void obey(const order::StoreArray& store, LetterReader& reader);
  void obey(const order::ForgetArray& forget, LetterReader& reader);
  void obey(const order::Run& run, LetterReader& reader);
  void obey(const order::Question& question, LetterReader& reader);
  void obey(const order::Close& close, LetterReader& reader);

  /// Throws UnregisteredTask if this rank lacks it.
  [[nodiscard]] const TaskEntry* entry_of(TaskId task) const;
  void report_condition();

  const Roster& roster_;
  ForkServer& fork_server_;
  Signal& bell_;
  OutTray tray_;
  std::shared_ptr<ProcessPool> pool_;  // null if it could not be made

  std::unordered_map<TaskId, KnownTask> tasks_;
  std::unordered_map<ArrayId, KnownArray> arrays_;
  std::unordered_map<SliceId, std::shared_ptr<RelayJob>> jobs_;  // until all their items are reported

  Letter reports_;
  std::vector<report::Answer> answers_;
  report::Workforce reported_workforce_;
  bool has_reported_breakdown_ = false;

  std::thread closer_;  // waits for the workers to end, so that other pools need not
  std::atomic<bool> is_closed_ = false;
};

}  // namespace isopool::detail::mpi
