#include "worker/trace_request.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "os/signals.hpp"
#include "worker/crash_handler.hpp"
#include "worker/messages.hpp"
#include "worker/signal_settings.hpp"

namespace isopool::detail {
namespace {

constinit WorkerMailbox* traced_mailbox = nullptr;

/// /proc shows which signals are handled, but not whether a task has replaced a handler of the library's.
bool has_tasks_handler() noexcept {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signal == trace_signal || os::is_fault(signal)) continue;
    const struct sigaction action = os::action_of(signal);
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN && !is_workers_own_handler(action))
      return true;
  }
  return false;
}

void on_trace_request(int /*signal*/, siginfo_t* origin, void* /*context*/) {
  if (is_tasks_child() || origin->si_code != SI_TKILL || origin->si_pid != ::getppid()) return;
  if (traced_mailbox->is_marked_killed()) record_stack_and_die();
  const int interrupted_error = errno;
  if (!has_tasks_handler()) {
    traced_mailbox->crash_trace().is_deadlocked = 1;
    record_stack_and_die();
  }
  errno = interrupted_error;
}

}  // namespace

void answer_trace_requests(WorkerMailbox& mailbox) noexcept {
  traced_mailbox = &mailbox;
  os::set_handler(trace_signal, &on_trace_request);
}

}  // namespace isopool::detail
