#include "worker/server_children.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <utility>

#include "os/proc.hpp"
#include "os/stuck_threads.hpp"

namespace isopool::detail {
namespace {

/// How long a death's report waits for the processes that the worker left to be gone. They have been killed
/// by then, but one that frees gigabytes takes ten times as long.
constexpr std::chrono::milliseconds orphan_patience{20};
/// Recording a stack takes under a millisecond, and the task does not run meanwhile. This is for a worker
/// that has to wait for a CPU first, or whose unwinder hangs.
constexpr std::chrono::milliseconds trace_patience{100};

}  // namespace

void ServerChildren::add(pid_t pid, PoolNumber pool, WorkerId id, os::Descriptor lifeline) {
  workers_.emplace(pid, Child{pool, id, std::move(lifeline)});
}

void ServerChildren::signal_all(PoolNumber pool, int signal) const noexcept {
  for (const auto& [pid, child] : workers_) {
    if (child.pool == pool) ::kill(pid, signal);
  }
}

void ServerChildren::signal(PoolNumber pool, const ServerCommand& command) noexcept {
  using Kind = ServerCommand::Kind;
  for (auto& [pid, child] : workers_) {
    if (child.pool != pool || child.id != command.worker) continue;
    if (command.samples_memory) child.peak_at_kill = os::peak_memory_of(pid);
    if (command.kind == Kind::kill ||
        (command.kind == Kind::trace_and_kill && !os::would_handle(pid, trace_signal))) {
      ::kill(pid, SIGKILL);
      continue;
    }
    ::syscall(SYS_tgkill, pid, pid, trace_signal);
    if (command.kind == Kind::trace_and_kill) child.kill_at = Clock::now() + trace_patience;
    next_kill_ = std::min(next_kill_, child.kill_at);
  }
}

void ServerChildren::kill_overdue() noexcept {
  if (std::exchange(next_kill_, never) == never) return;
  for (auto& [pid, child] : workers_) {
    if (has_passed(child.kill_at)) {
      ::kill(pid, SIGKILL);
      child.kill_at = never;
    }
    next_kill_ = std::min(next_kill_, child.kill_at);
  }
}

bool ServerChildren::reap(const std::function<void(PoolNumber, const ServerEvent&)>& report) {
  bool has_reaped = false;
  int status = 0;
  rusage usage{};
  for (pid_t pid = 0; (pid = ::wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0; has_reaped = true) {
    orphans_.note_reaped(pid);
    if (const auto worker = workers_.extract(pid)) {
      const Child& child = worker.mapped();
      report(child.pool, {.kind = ServerEvent::Kind::died,
                          .worker = child.id,
                          .pid = pid,
                          .code = status,
                          .usage = os::Usage::from(usage),
                          .peak_at_kill = child.peak_at_kill});
    }
  }
  kill_overdue();
  if (has_reaped) kill_orphans();
  if (has_passed(orphan_deadline_)) orphans_.stop_waiting();
  orphan_deadline_ =
      orphans_.any_awaited() ? std::min(orphan_deadline_, Clock::now() + orphan_patience) : never;
  return has_reaped;
}

void ServerChildren::end_all() {
  for (const auto& [pid, child] : workers_) ::kill(pid, SIGKILL);
  for (const auto& [pid, child] : workers_) ::waitpid(pid, nullptr, __WALL);
  workers_.clear();
  for (kill_orphans(); orphans_.any(); kill_orphans()) orphans_.note_reaped(::waitpid(-1, nullptr, __WALL));
}

void ServerChildren::close_lifelines() const noexcept {
  for (const auto& [pid, child] : workers_) {
    if (child.lifeline) ::close(child.lifeline.get());
  }
}

void ServerChildren::note_changed_credentials() noexcept {
  for (auto& [pid, child] : workers_) child.has_older_credentials = true;
}

bool ServerChildren::may_have_older_credentials() const noexcept {
  return orphans_.any() || std::ranges::any_of(workers_, [](const auto& worker) {
           return worker.second.has_older_credentials;
         });
}

void ServerChildren::kill_orphans() {
  orphans_.kill_new([&](pid_t pid) { return workers_.contains(pid); });
}

}  // namespace isopool::detail
