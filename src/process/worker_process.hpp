#pragma once

#include <sys/types.h>

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set_hook.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "channel/call_queue.hpp"
#include "os/stuck_threads.hpp"
#include "process/call_monitor.hpp"
#include "process/item_record.hpp"
#include "process/kill_reason.hpp"
#include "process/worker_link.hpp"
#include "worker/messages.hpp"

namespace isopool::detail {

class Dispatcher;
struct WorkerGroup;

/// What the parent knows of one worker, from the command to start it until its death has been dealt with.
struct WorkerProcess {
  enum class Stage : std::uint8_t { forking, initializing, ready, exiting };
  using ListHook =
      boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  WorkerProcess(WorkerId own_id, const os::Descriptor& mailbox_file,
                std::unique_ptr<WorkerLink::Sandboxed> sandboxed = nullptr)
      : link(mailbox_file, std::move(sandboxed)), id(own_id) {}

  [[nodiscard]] bool is_sandboxed() const noexcept { return link.is_sandboxed(); }

  /// What it writes in the claim word of a call that it takes.
  [[nodiscard]] Claim claim() const noexcept { return static_cast<Claim>(index_in_queue); }
  /// Returns nothing if that is unknown, because a task overwrote it.
  [[nodiscard]] std::optional<RunState> run_state() const noexcept {
    return killed_in ? killed_in : link.run_state();
  }
  [[nodiscard]] bool takes_calls() const noexcept {
    return stage == Stage::ready && kill_reason == KillReason::none && !is_retiring;
  }

  WorkerLink link;
  const WorkerId id;
  const int index_in_queue = link.is_sandboxed() ? 0 : std::max(id.index, 0);
  std::shared_ptr<Dispatcher> dispatcher;  // that of its lane, or in a sandbox its own
  std::unique_ptr<CallMonitor> monitor;    // in a sandbox

  // Written by the Supervisor.
  boost::intrusive::set_member_hook<> by_serial;
  ListHook to_kill;
  std::size_t memory_limit = 0;  // zero for none
  pid_t pid = 0;                 // until it has started
  Stage stage = Stage::forking;
  Deadline deadline = never;  // of its start, its task or its exit, by the stage
  RunState timed_state{RunState::Phase::idle};
  KillReason timed_reason = KillReason::task_timeout;
  Deadline forced_kill = never;  // of a sandboxed worker that is overdue, and does not admit it
  KillReason kill_reason = KillReason::none;
  std::optional<RunState> killed_in;
  bool is_retiring = false;   // the pool has shrunk below its index, or its lane is closing
  bool is_dismissed = false;  // it has no call left, and has been asked to exit

  ServerEvent death;  // written by the Manager, if the fork server reports one

  // Written by the Assigner.
  ListHook assigned;
  struct Share {
    std::size_t tasks_left = 0;
    std::size_t closed_before = 0;  // calls, before the current tick
    std::size_t closed_in_last_tick = 0;
  } share;

  // Written by ActiveWorkers.
  WorkerGroup* group = nullptr;
  ListHook in_pool;
  ListHook in_group;
  bool may_be_stopped = false;  // until it is next heard from

  // Written by the DeadlockWatch.
  struct Watch {
    std::optional<RunState> state{};  // which it has been in ever `since`
    Clock::time_point since = never;
    Deadline next_look = at_once;
    std::optional<os::StuckThreads> threads{};  // as last seen
    bool was_asked = false;
    bool waits_for_pool = false;  // for the static whose construction has made its pool
  } watch;

  // Written by the Collector.
  ItemRecord item;
  bool has_begun_a_task = false;
  bool has_retired = false;  // by its own word
  std::optional<std::string> initializer_failure;
};

template <WorkerProcess::ListHook WorkerProcess::* Hook>
using WorkerList =
    boost::intrusive::list<WorkerProcess,
                           boost::intrusive::member_hook<WorkerProcess, WorkerProcess::ListHook, Hook>,
                           boost::intrusive::constant_time_size<false>>;

}  // namespace isopool::detail
