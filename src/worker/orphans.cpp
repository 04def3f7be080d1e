#include "worker/orphans.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <vector>

#include "os/descriptor.hpp"
#include "os/glibc.hpp"
#include "os/proc.hpp"

namespace isopool::detail {
namespace {

bool has_child(idtype_t kind, pid_t pid, int options = 0) noexcept {
  siginfo_t unused{};
  return ::waitid(kind, static_cast<id_t>(pid), &unused, WEXITED | WNOHANG | WNOWAIT | __WALL | options) == 0;
}

/// The pidfd makes sure that the process which is killed is the one whose parent was checked.
void kill_if_child_of(pid_t pid, pid_t parent) {
  const os::Descriptor process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (process && os::parent_of(pid) == parent) {
    ::syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0);
  }
}

}  // namespace

void Orphans::kill_new(const std::function<bool(pid_t)>& is_worker) {
  if (!has_child(P_ALL, 0, __WNOTHREAD)) return;
  bool has_found_child = false;
  const auto kill_if_orphan = [&](pid_t pid) {
    if (!has_child(P_PID, pid, __WNOTHREAD)) return;
    has_found_child = true;
    if (!is_worker(pid) && !slow_.contains(pid) && ::kill(pid, SIGKILL) == 0) dying_.insert(pid);
  };
  // Not every kernel has /proc/self/task/*/children, and asking waitid is cheaper than reading each stat.
  std::ranges::for_each(os::all_processes(), kill_if_orphan);
  if (has_found_child || any()) return;

  // /proc hides the child, so every pid is tried. It probably comes soon after that of its dead parent.
  constexpr pid_t block = 4096;
  const pid_t limit = os::pid_limit();
  for (pid_t tried = 0; tried < limit && !(has_found_child && tried % block == 0); ++tried) {
    kill_if_orphan((last_reaped_ + tried) % limit);
  }
}

void Orphans::note_reaped(pid_t pid) noexcept {
  last_reaped_ = std::max(pid, 0);
  dying_.erase(pid);
  slow_.erase(pid);
}

void Orphans::stop_waiting() {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : os::all_processes()) children.emplace(os::parent_of(pid), pid);
  std::vector<pid_t> parents(dying_.begin(), dying_.end());
  slow_.merge(dying_);
  while (!parents.empty()) {
    const pid_t parent = parents.back();
    parents.pop_back();
    while (const auto child = children.extract(parent)) {
      kill_if_child_of(child.mapped(), parent);
      parents.push_back(child.mapped());
    }
  }
}

}  // namespace isopool::detail
