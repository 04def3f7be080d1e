#pragma once

#include <algorithm>
#include <boost/intrusive/set.hpp>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "process/worker_process.hpp"

namespace isopool::detail {

/// Decides which workers exist: when one is started, started again or killed, and when to give up. It knows
/// nothing of tasks, reads no clock and talks to no process. Its owner tells it the time and the fork
/// server's events, and sends its commands.
///
///   forking ──► initializing ──► ready ──► exiting        a worker may die in any stage
class Supervisor {
  struct SerialOf {
    using type = std::uint64_t;
    type operator()(const WorkerProcess& worker) const noexcept { return worker.id.serial; }
  };

 public:
  /// From the command to start a worker until that runs. Only a deadlock takes so long.
  static constexpr std::chrono::seconds fork_limit{10};
  /// From the command to kill that worker until the server itself is taken for stuck.
  static constexpr std::chrono::seconds answer_limit{3};
  /// These limit a worker's clean-up.
  static constexpr std::chrono::seconds exit_limit{5};
  static constexpr std::chrono::seconds hurried_exit_limit{1};
  static constexpr std::chrono::seconds default_load_limit{60};

  /// The time that a sandboxed worker has to publish an item which it has finished just within its limit.
  static constexpr std::chrono::milliseconds kill_grace{100};

  struct Policy {
    int workers = 1;
    bool has_initializer = false;
    Timeout start_timeout{};
    bool starts_on_demand = false;  // a worker that has ended is replaced only when there is work for it
    std::size_t memory_limit = 0;
  };

  using Workers =
      boost::intrusive::set<WorkerProcess,
                            boost::intrusive::member_hook<WorkerProcess, boost::intrusive::set_member_hook<>,
                                                          &WorkerProcess::by_serial>,
                            boost::intrusive::key_of_value<SerialOf>>;

  explicit Supervisor(const Policy& policy);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { workers_.clear_and_dispose(std::default_delete<WorkerProcess>()); }

  [[nodiscard]] Workers& workers() noexcept { return workers_; }
  [[nodiscard]] std::uint64_t started() const noexcept { return started_; }
  /// The workers that take calls or are spare, and those that would be started for one and have not been
  /// failing.
  [[nodiscard]] int available() const noexcept;

  /// Asks the workers from that index on to retire, once the owner has woken them. If it throws, nothing has
  /// changed.
  void resize(int workers);
  /// Whether a slot waits for `note_demand()` to be filled again.
  [[nodiscard]] bool has_dormant_slots() const noexcept { return !dormant_.empty(); }
  /// That many calls could run now.
  void note_demand(std::size_t calls) noexcept;

  /// Counts the workers that the pool's lane has or will have, with the spare ones.
  [[nodiscard]] std::size_t capacity() const noexcept {
    return static_cast<std::size_t>(occupied_) + vacant_.size() + dormant_.size() +
           (is_spare_ordered_ ? 1 : 0);
  }
  /// Asks the spare workers to retire, once the owner has woken them.
  void retire_spares() noexcept;
  /// Orders a spare worker. It takes a slot beyond the size, and is never replaced. Throws if there is none.
  void order_spare();
  /// That worker could not be started.
  void forget_spare_order() noexcept { is_spare_ordered_ = false; }

  /// Orders one dedicated worker. It takes no slot, and is never replaced.
  void order_dedicated_worker() noexcept { ++dedicated_orders_; }
  /// Asks a worker that has a queue to itself, and no call left there, to exit.
  void dismiss(WorkerProcess& worker, Clock::time_point now) noexcept;

  // Starting. One worker is forked at a time, since descriptors in flight count against a limit.

  /// When `take_start()` next has one.
  [[nodiscard]] Deadline next_start() const noexcept;
  /// The owner makes a worker with that id, and answers with `add()` or `note_fork_failure()`.
  [[nodiscard]] std::optional<WorkerId> take_start(Clock::time_point now) noexcept;
  WorkerProcess& add(std::unique_ptr<WorkerProcess> made, Clock::time_point now) noexcept;
  /// With no worker left, five seconds of these break a pool that `needs_workers`.
  void note_fork_failure(const std::exception_ptr& error, bool needs_workers, Clock::time_point now) noexcept;
  /// Why the last fork failed. Null if it did not.
  [[nodiscard]] const std::exception_ptr& fork_error() const noexcept { return fork_error_; }
  [[nodiscard]] bool is_forking() const noexcept { return forking_ != 0; }
  /// Whether every slot has had a process.
  [[nodiscard]] bool has_tried_all() const noexcept { return untried_ == 0; }

  // What workers report.

  /// Null if that worker has been removed.
  [[nodiscard]] WorkerProcess* find(WorkerId id) noexcept;
  void note_started(WorkerProcess& worker, pid_t pid, Clock::time_point now) noexcept;
  void note_ready(WorkerProcess& worker, pid_t pid, Clock::time_point now) noexcept;
  void note_exiting(WorkerProcess& worker, Clock::time_point now) noexcept;
  /// The worker is killed at the deadline if it is still in that state. A sandboxed one is taken to be in it
  /// after `kill_grace` more, whatever it says.
  void set_task_deadline(WorkerProcess& worker, RunState state, Deadline deadline,
                         KillReason reason = KillReason::task_timeout) noexcept;

  /// The longest that a task with a timeout may take to load what its worker keeps.
  [[nodiscard]] Timeout load_limit() const noexcept {
    return policy_.start_timeout.is_never() ? Timeout(default_load_limit) : policy_.start_timeout;
  }
  /// Returns the BrokenExecutor for a worker that has died before it was ready.
  [[nodiscard]] std::exception_ptr start_error_of(const WorkerProcess& worker, int status) const noexcept;

  // Ending.

  void kill(WorkerProcess& worker, KillReason reason) noexcept;
  /// From now on the server notes a worker's peak memory before it kills, for reports.
  void sample_memory_at_kills() noexcept { samples_memory_ = true; }
  /// Kills the worker only if it is still in that state, and says whether it was.
  bool kill_in(RunState state, WorkerProcess& worker, KillReason reason) noexcept;
  void enforce_deadlines(Clock::time_point now) noexcept;
  /// May be early.
  [[nodiscard]] Deadline next_deadline() const noexcept {
    return std::min(timed_ != 0 ? earliest_deadline_ : never, server_deadline_);
  }
  /// True once, if the fork server has stopped answering. The owner then kills it.
  [[nodiscard]] bool take_stuck_server(Clock::time_point now) noexcept {
    return server_deadline_ <= now && std::exchange(server_deadline_, never) != never;
  }
  /// The pool has no work left, so this starts no more workers and asks all to exit. An initializer is let
  /// finish, as a task would be, unless this is `hurried`.
  void close(bool hurried, Clock::time_point now) noexcept;

  /// Returns the next command for the fork server. Starts are not among these.
  [[nodiscard]] std::optional<ServerCommand> take_command() noexcept;
  [[nodiscard]] bool has_command() const noexcept { return !to_kill_.empty() || has_close_command_; }

  /// Frees its slot. `status` is as from waitpid, or nothing if no process came to run.
  [[nodiscard]] std::unique_ptr<WorkerProcess> remove(WorkerProcess& worker, std::optional<int> status,
                                                      Clock::time_point now) noexcept;
  void note_server_lost() noexcept;
  [[nodiscard]] bool has_lost_server() const noexcept { return has_lost_server_; }
  /// A BrokenExecutor, once there is no point in starting more workers.
  [[nodiscard]] const std::exception_ptr& breakdown() const noexcept { return breakdown_; }

 private:
  /// What has gone wrong in one slot since its worker last got as far as a task.
  struct Failures {
    int failed_starts = 0;
    int killed_starts = 0;  // from outside, during the initializer
    int deaths = 0;
    Deadline retry_at = at_once;
  };
  struct Slot {
    WorkerProcess* worker = nullptr;
    Failures failures;
    bool is_tried = false;
  };
  enum class Closing : std::uint8_t { no, patiently, hurriedly };

  [[nodiscard]] Slot& slot_of(const WorkerProcess& worker) noexcept {
    return slots_[static_cast<std::size_t>(worker.id.index)];
  }
  [[nodiscard]] Deadline next_worker_start() const noexcept;
  [[nodiscard]] bool is_to_exit(const WorkerProcess& worker) const noexcept {
    return closing_ != Closing::no || worker.is_dismissed;
  }
  [[nodiscard]] std::vector<int>::const_iterator first_to_fill() const noexcept;
  [[nodiscard]] int free_slot_for_spare() const noexcept;
  [[nodiscard]] bool is_giving_up() const noexcept;
  void end_fork() noexcept;
  void offer_slot(int index, bool may_wait) noexcept;
  void retire_if_surplus(WorkerProcess& worker) const noexcept;
  void set_deadline(WorkerProcess& worker, Deadline deadline) noexcept;
  void enforce_in_sandbox(WorkerProcess& worker, Clock::time_point now) noexcept;
  void limit_exit(WorkerProcess& worker, Clock::time_point now) noexcept;
  void count_death(const WorkerProcess& worker, int status, Clock::time_point now) noexcept;

  const Policy policy_;
  Workers workers_;  // it owns them
  int size_;
  std::vector<Slot> slots_;  // as many as there have ever been
  // The free slots below `size_`. Both have room for all.
  std::vector<int> vacant_;
  std::vector<int> dormant_;  // until there is demand; the lowest last
  int dedicated_orders_ = 0;
  bool is_spare_ordered_ = false;  // until it has been added
  WorkerList<&WorkerProcess::to_kill> to_kill_;
  bool has_close_command_ = false;
  int forking_ = 0;  // workers in that stage
  std::uint64_t next_serial_ = 0;
  std::uint64_t started_ = 0;
  int untried_;
  int occupied_ = 0;
  int exiting_ = 0;
  int serving_ = 0;  // workers that have been ready
  int timed_ = 0;    // workers that have a deadline
  Deadline earliest_deadline_ = never;
  Deadline server_deadline_ = never;
  Closing closing_ = Closing::no;
  bool samples_memory_ = false;

  std::exception_ptr fork_error_;
  int failed_forks_ = 0;  // in a row
  int failed_forks_in_need_ = 0;
  Deadline next_fork_ = at_once;
  bool has_failed_starts_ = false;    // in any slot
  std::exception_ptr start_failure_;  // a BrokenExecutor, for the slot that last used up its attempts
  bool has_lost_server_ = false;
  std::exception_ptr breakdown_;
};

}  // namespace isopool::detail
