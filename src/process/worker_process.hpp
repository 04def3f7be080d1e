#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "channel/call_queue.hpp"
#include "channel/mailbox.hpp"
#include "isopool/timeout.hpp"
#include "process/call_table.hpp"
#include "process/item_record.hpp"
#include "process/kill_reason.hpp"
#include "worker/messages.hpp"

namespace isopool::detail {

/// What the parent knows of one worker, from the command to start it until its death has been dealt with.
struct WorkerProcess {
  enum class Stage : std::uint8_t { forking, initializing, ready, exiting };

  WorkerProcess(WorkerId own_id, const os::Descriptor& mailbox_file)
      : mailbox(mailbox_file),
        id(own_id),
        own_calls(id.is_actor() ? std::make_unique<CallTable>(CallTable::window_of_actor) : nullptr) {}

  [[nodiscard]] Claim claim() const noexcept { return static_cast<Claim>(std::max(id.index, 0)); }
  /// Nothing if that is unknown, because a task overwrote it.
  [[nodiscard]] std::optional<RunState> run_state() const noexcept {
    return killed_in ? killed_in : mailbox.run_state();
  }
  [[nodiscard]] bool is_serving() const noexcept {
    return stage == Stage::ready && kill_reason == KillReason::none && !is_retiring;
  }
  /// Those of the pool's queue.
  [[nodiscard]] bool takes_calls() const noexcept { return is_serving() && !id.is_actor(); }

  ParentMailbox mailbox;
  const WorkerId id;
  const std::unique_ptr<CallTable> own_calls;  // null unless it is an actor's

  // Written by the Supervisor.
  std::shared_ptr<ActorState> actor;
  std::size_t memory_limit = 0;  // zero for none
  pid_t pid = 0;                 // until it has started
  Stage stage = Stage::forking;
  Deadline deadline = never;  // of its start, its task or its exit, by the stage
  RunState timed_state{RunState::Phase::idle};
  KillReason kill_reason = KillReason::none;
  std::optional<RunState> killed_in;
  bool is_retiring = false;  // the pool has shrunk below its index, or its actor is over

  ServerEvent death;  // written by the Manager, if the fork server reports one

  // Written by the Collector.
  ItemRecord item;
  bool has_begun_a_task = false;
  bool has_damaged_ring = false;
  bool may_be_stopped = false;  // set by ActiveWorkers, until it is next heard from
  std::optional<std::string> initializer_failure;
  std::unordered_multimap<std::uint64_t, std::shared_ptr<Extent>> holds;  // by offset
  std::unordered_map<std::uint64_t, std::weak_ptr<Extent>> watched;       // by offset
};

}  // namespace isopool::detail
