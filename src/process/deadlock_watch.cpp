#include "process/deadlock_watch.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace isopool::detail {
namespace {

constexpr std::chrono::milliseconds youngest_suspect{200};
constexpr std::chrono::seconds longest_pause{3};

/// Whether the handlers may all be the library's own.
bool may_lack_handlers(const WorkerProcess& worker, os::SignalSet handled) noexcept {
  for (const int own : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, trace_signal})
    handled.reset(static_cast<std::size_t>(own));
  return handled.none() || worker.stage == WorkerProcess::Stage::initializing;  // which handles many more
}

}  // namespace

bool DeadlockWatch::is_due(WorkerProcess& worker, Clock::time_point now) noexcept {
  WorkerProcess::Watch& watch = worker.watch;
  if (const std::optional<RunState> state = worker.run_state(); state != watch.state || watch.since == never)
    watch = {.state = state, .since = now, .was_asked = watch.was_asked};
  if (now < watch.next_look) return false;
  const Clock::duration age = now - watch.since;
  watch.next_look = now + std::clamp<Clock::duration>(age, ActiveWorkers::first_look, longest_pause);
  // A sandboxed worker could make a look through /proc as slow as it likes, by its threads and mappings.
  return !worker.is_sandboxed() && age >= youngest_suspect && worker.pid != 0 && worker.deadline == never &&
         worker.kill_reason == KillReason::none;
}

void DeadlockWatch::look(Clock::time_point now, const Ask& ask) noexcept {
  if (now < active_.next_look()) return;
  std::array<WorkerId, 16> due;  // the rest wait for the next round, so that no deadline is missed
  std::size_t count = 0;
  Deadline next = never;
  for (WorkerProcess& worker : active_.list()) {
    if (count != due.size() && is_due(worker, now)) due[count++] = worker.id;
    next = std::min(next, worker.watch.next_look);
  }
  active_.set_next_look(next);
  for (const WorkerId id : std::span(due).first(count)) examine(id, now, ask);
}

// Only this thread removes workers, and a process that has died meanwhile takes no more commands.
void DeadlockWatch::examine(WorkerId id, Clock::time_point now, const Ask& ask) noexcept {
  WorkerProcess& worker = *supervisor_.find(id);
  const pid_t pid = worker.pid;
  std::optional<os::StuckThreads> threads;
  bool would_answer = false;
  try {
    const Scheduler::Unlock unlock(scheduler_);
    threads = os::find_stuck_threads(pid);
    would_answer = threads && os::would_handle(pid, trace_signal);
  } catch (const std::exception&) {  // NOLINT(*-empty-catch): /proc does not tell
  }
  WorkerProcess::Watch& watch = worker.watch;
  const std::optional<os::StuckThreads> before = std::exchange(watch.threads, threads);
  if (!threads || threads->count == 0 || !may_lack_handlers(worker, threads->handled)) return;
  if (before != threads) {
    if (before) return;  // it only seems so each time, since its threads take turns
    watch.next_look = now + ActiveWorkers::first_look;
    return active_.look_soon();
  }
  if (worker.deadline != never) return;
  watch.waits_for_pool = may_be_static_ && threads->waits_for_static;
  if (!would_answer) return supervisor_.kill(worker, KillReason::deadlock);
  watch.was_asked = true;
  ask(id);
}

}  // namespace isopool::detail
