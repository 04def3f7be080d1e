#include "process/crash_report.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <string>

#include "future/describe.hpp"
#include "future/job_extras.hpp"
#include "future/out_of_memory.hpp"
#include "isopool/detail/schedule/wire_job.hpp"
#include "isopool/errors.hpp"
#include "os/error.hpp"
#include "os/glibc.hpp"
#include "process/crash_record.hpp"

namespace isopool::detail {
namespace {

constexpr const char* hung_fork =
    "one hung in a fork handler of the program, or on a lock that was held at the fork";

std::string last_lines(std::string_view output) {
  constexpr std::size_t most_bytes = 2000;
  constexpr int most_lines = 10;
  output = last_bytes(output.substr(0, output.find_last_not_of("\r\n") + 1), most_bytes);
  std::size_t begin = output.size();
  for (int lines = 0; begin != 0 && (output[begin - 1] != '\n' || ++lines != most_lines);) --begin;
  if (output.empty()) return {};
  std::string text = "\nIts error output ended with:\n" + std::string(output.substr(begin));
  std::ranges::replace(text, '\0', ' ');  // what() would end there
  return text;
}

/// C code has no exception for a failed allocation. It uses the null pointer, aborts, traps or exits.
std::string memory_limit_hint(const WorkerProcess& worker, int status) {
  constexpr std::array signals{SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGTRAP};
  const bool may_be_cause = WIFEXITED(status) ? WEXITSTATUS(status) != 0
                                              : std::ranges::count(signals, WTERMSIG(status)) != 0 &&
                                                    !worker.link.was_signalled_from_outside();
  if (worker.memory_limit == 0 || !may_be_cause) return {};
  return "; the cause may be an allocation that failed at the memory_limit of " +
         std::to_string(worker.memory_limit) + " bytes";
}

bool has_met_filter(const WorkerProcess& worker, int status) noexcept {
  return worker.is_sandboxed() && WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
}

/// How the worker died, and what may lie behind that.
std::string describe_fate(const WorkerProcess& worker, int status) {
  if (has_met_filter(worker, status)) return describe_forbidden_call(worker.link.trapped_call());
  return describe_death(status, worker.kill_reason) + memory_limit_hint(worker, status);
}

const TaskEntry& task_of(const Slice& lost) noexcept {
  const Job& job = *lost.job;
  return job.extras && job.extras->named_task != nullptr ? *job.extras->named_task
                                                         : *static_cast<const WireJob&>(job).task;
}

/// The end of a message: which item it was, and what that printed.
std::string particulars(const Slice& lost, const WorkerProcess& worker, std::string_view error_output) {
  const std::string lines = last_lines(error_output);
  return describe_item(*lost.job, lost.first) +
         (worker.is_sandboxed() ? escaped(lines, LineBreaks::kept) : lines);
}

std::shared_ptr<const CrashReport> report_of(const Slice& lost, const WorkerProcess& worker,
                                             int status = SIGKILL) {
  auto report = std::make_shared<CrashReport>(CrashReport{
      .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
      .exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
      .pid = worker.pid,
      .task_name = task_of(lost).name(),
  });
  add_frames(*report, worker.link.crash_frames());
  return report;
}

template <class Error>
std::exception_ptr error_without_worker(const Slice& lost, const char* fate) noexcept {
  return make_error([&] {
    const auto report = std::make_shared<const CrashReport>(CrashReport{.task_name = task_of(lost).name()});
    return Error(task_of(lost).description() + ' ' + fate + describe_item(*lost.job, lost.first), report);
  });
}

}  // namespace

std::string describe_death(int status, KillReason reason) {
  if (reason == KillReason::deadlock) {
    return "was ended because all its threads waited for each other. If another thread of the program held a "
           "lock at the fork, or a library's thread did not come along, use StartMethod::spawn, make a "
           "ForkServer before any thread starts, or start that library in the initializer";
  }
  if (reason == KillReason::damaged) return "was ended because a task overwrote the pool's shared memory";
  if (WIFEXITED(status)) return "exited with code " + std::to_string(WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  std::string text = "died of signal " + std::to_string(signal);
  if (const os::SignalName name = os::signal_name(signal); name.abbreviation != nullptr) {
    text += std::string(", SIG") + name.abbreviation + " (" + name.description + ')';
  }
  if (signal == SIGKILL && reason == KillReason::none) {
    text += ", which the pool did not send: perhaps it was the out-of-memory killer";
  }
  return text;
}

bool is_violation(const WorkerProcess& worker, int status) noexcept {
  return worker.is_sandboxed() && (worker.kill_reason == KillReason::damaged || worker.link.is_damaged() ||
                                   !worker.run_state() || has_met_filter(worker, status));
}

std::exception_ptr crash_error(const Slice& lost, const WorkerProcess& worker, int status,
                               std::string_view error_output) noexcept {
  const auto message = [&] {
    const bool is_intact = worker.run_state().has_value() && !worker.link.is_damaged();
    const std::string fate = is_intact ? describe_fate(worker, status)
                                       : describe_death(status, KillReason::cancelled) +
                                             ", after a task had overwritten the pool's shared memory";
    return task_of(lost).description() + " crashed: worker process " + std::to_string(worker.pid) + ' ' +
           fate + particulars(lost, worker, error_output);
  };
  if (is_violation(worker, status))
    return make_error([&] { return SandboxViolation(message(), report_of(lost, worker, status)); });
  return make_error([&] { return WorkerCrashed(message(), report_of(lost, worker, status)); });
}

std::exception_ptr timeout_error(const Slice& lost, const WorkerProcess& worker, Clock::time_point start,
                                 Timeout load_limit, std::string_view error_output) noexcept {
  return make_error([&] {
    const std::string overrun = worker.item.is_loading && !has_passed(terms_of(*lost.job).deadline)
                                    ? "was still loading a broadcast, its task object or its library after " +
                                          describe(load_limit.duration()) + "; start_timeout sets that limit"
                                    : describe_overrun(*lost.job, start);
    return TaskTimeout(task_of(lost).description() + ' ' + overrun + particulars(lost, worker, error_output),
                       report_of(lost, worker));
  });
}

std::exception_ptr stuck_task_error(const Slice& lost, const WorkerProcess& worker,
                                    std::string_view error_output) noexcept {
  if (worker.watch.waits_for_pool) {
    return make_error([&] {
      return InvalidStateError(
          task_of(lost).description() +
          " uses a function's static whose construction has made the task's own pool. That pool "
          "belongs to the parent process; in a task make one of its own");
    });
  }
  return make_error([&] {
    return Deadlock(task_of(lost).description() + " is deadlocked: worker process " +
                        std::to_string(worker.pid) + ' ' + describe_death(SIGKILL, KillReason::deadlock) +
                        particulars(lost, worker, error_output),
                    report_of(lost, worker));
  });
}

std::exception_ptr damage_error(const Slice& lost, bool is_sandboxed) noexcept {
  constexpr const char* fate = "was lost when a task overwrote the pool's shared memory; it may have run";
  return is_sandboxed ? error_without_worker<SandboxViolation>(lost, fate)
                      : error_without_worker<WorkerCrashed>(lost, fate);
}

std::exception_ptr refusal_error(const Slice& lost) noexcept {
  return error_without_worker<SandboxViolation>(
      lost, "was given back by one worker after another; it may have run");
}

std::exception_ptr loss_error(const WorkerProcess& worker, int status, bool is_constructed) noexcept {
  return make_error([&] {
    const KillReason reason = worker.kill_reason;
    const char* const overrun =
        is_constructed ? "was killed when a call timed out" : "was killed at the pool's start_timeout";
    const std::string fate = has_timed_out(reason, status)         ? overrun
                             : reason == KillReason::start_timeout ? "did not start in time"
                             : reason == KillReason::cancelled ? "was killed with a call that it was running"
                                                               : describe_fate(worker, status);
    return ActorLost(std::string("the actor is lost: ") +
                     (is_constructed ? "" : "its constructor did not finish, since ") +
                     "its worker process " + std::to_string(worker.pid) + ' ' + fate);
  });
}

std::optional<std::string> describe_cut_clean_up(const WorkerProcess& worker, int status) {
  const bool is_overdue = worker.kill_reason == KillReason::exit_timeout;
  const bool is_in_destructor =
      worker.id.is_dedicated() && worker.is_retiring && worker.stage == WorkerProcess::Stage::ready;
  if (status == 0 || !(is_overdue || is_in_destructor || worker.stage == WorkerProcess::Stage::exiting))
    return std::nullopt;
  return std::string(is_in_destructor ? "an actor's destructor" : "a worker's clean-up") +
         " was cut short: process " + std::to_string(worker.pid) + ' ' +
         (!is_overdue                                 ? describe_fate(worker, status)
          : is_in_destructor && worker.is_sandboxed() ? "was killed at a sandbox's time limit for that"
          : is_in_destructor                          ? "was killed by shutdown({.kill_running = true})"
                             : "was killed at the time limit for its static destructors and exit handlers");
}

std::exception_ptr start_error(const WorkerProcess& worker, int status, bool has_initializer,
                               Timeout start_timeout) noexcept {
  return make_error([&] {
    const bool is_forking = worker.stage == WorkerProcess::Stage::forking;
    const std::string what = has_initializer && !is_forking ? "the pool's initializer failed: "
                                                            : "the pool's workers cannot start: ";
    if (const std::optional<std::string>& failure = worker.initializer_failure)
      return BrokenExecutor(what + (worker.is_sandboxed() ? escaped(*failure) : *failure));
    if (worker.kill_reason != KillReason::start_timeout) {
      return BrokenExecutor(what + "before it began any task, a worker " + describe_fate(worker, status));
    }
    return BrokenExecutor(what + (is_forking ? hung_fork
                                             : "a worker was not ready within its start_timeout of " +
                                                   describe(start_timeout.duration())));
  });
}

std::exception_ptr hung_fork_error() noexcept {
  return make_error(
      [] { return BrokenExecutor(std::string("the pool's workers cannot start: ") + hung_fork); });
}

std::exception_ptr fork_error(const ServerEvent& event) noexcept {
  constexpr std::array actions{
      "start a worker process",
      "make a stack of stack_size bytes for its workers",
      "give its workers the program's user, groups and capabilities, from an older ForkServer",
      "give its workers the program's working directory",
      "pass keep_descriptors, as a static initializer of the spawned ForkServer has "
      "a file at the same number; open them before making that server",
      "enforce memory_limit, since this system does not apply RLIMIT_DATA to mmap, as under gVisor, "
      "qemu-user or valgrind; leave it unset, and limit the container",
      "set up a sandboxed worker, in which no fork handler may start a thread"};
  return make_error(
      [&] { return os::system_error(actions.at(static_cast<std::size_t>(event.step)), event.code); });
}

}  // namespace isopool::detail
