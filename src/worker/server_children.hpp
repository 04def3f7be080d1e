#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <unordered_map>

#include "isopool/timeout.hpp"
#include "os/descriptor.hpp"
#include "worker/messages.hpp"
#include "worker/orphans.hpp"

namespace isopool::detail {

/// The fork server's children: the workers of all its pools, and the processes that dead workers left.
/// Nothing else reaps them, so a pid that is listed here has not been reused.
class ServerChildren {
 public:
  /// A server never gives one number to two pools.
  using PoolNumber = std::uint64_t;

  void add(pid_t pid, PoolNumber pool, WorkerId id, os::Descriptor lifeline);
  void signal_all(PoolNumber pool, int signal) const noexcept;
  /// Carries out a command to kill or ask one worker.
  void signal(PoolNumber pool, const ServerCommand& command) noexcept;
  /// Reports each dead worker and kills its orphans. Never blocks. Returns whether anything was reaped.
  bool reap(const std::function<void(PoolNumber, const ServerEvent&)>& report);
  /// Returns once no child is left.
  void end_all();

  /// For a new worker, which must not keep the others alive. It never uses or destroys this object again.
  void close_lifelines() const noexcept;

  /// The workers that are running keep the credentials that the server has just left.
  void note_changed_credentials() noexcept;
  [[nodiscard]] bool may_have_older_credentials() const noexcept;

  [[nodiscard]] std::size_t worker_count() const noexcept { return workers_.size(); }
  [[nodiscard]] const Orphans& orphans() const noexcept { return orphans_; }
  /// When to call `reap()` even if no child dies.
  [[nodiscard]] Deadline deadline() const noexcept { return std::min(orphan_deadline_, next_kill_); }

 private:
  struct Child {
    PoolNumber pool;
    WorkerId id;
    os::Descriptor lifeline;
    bool has_older_credentials = false;
    std::size_t peak_at_kill = 0;
    Deadline kill_at = never;  // unless it has recorded its stack and ended by then
  };

  void kill_overdue() noexcept;
  void kill_orphans();

  std::unordered_map<pid_t, Child> workers_;
  Orphans orphans_;
  Deadline orphan_deadline_ = never;
  Deadline next_kill_ = never;
};

}  // namespace isopool::detail
