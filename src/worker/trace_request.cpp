#include "worker/trace_request.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "os/fork.hpp"
#include "os/stuck_threads.hpp"
#include "worker/crash_handler.hpp"
#include "worker/messages.hpp"
#include "worker/signal_settings.hpp"

namespace isopool::detail {
namespace {

constinit WorkerMailbox* traced_mailbox = nullptr;
constinit std::uint32_t traced_epoch = 0;  // a task's own children do not have the mailbox

/// /proc shows which signals are handled, but not whether a task has replaced a handler of the library's.
bool has_tasks_handler() noexcept {
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    if (signal == trace_signal || os::is_fault(signal) || ::sigaction(signal, nullptr, &action) != 0)
      continue;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN && !is_workers_own_handler(action))
      return true;
  }
  return false;
}

void on_trace_request(int /*signal*/, siginfo_t* origin, void* /*context*/) {
  if (os::process_epoch() != traced_epoch || origin->si_code != SI_TKILL || origin->si_pid != ::getppid())
    return;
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
  traced_epoch = os::process_epoch();
  struct sigaction action{};
  action.sa_sigaction = &on_trace_request;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  ::sigaction(trace_signal, &action, nullptr);
}

}  // namespace isopool::detail
