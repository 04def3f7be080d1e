// Handlers stand in for SIG_IGN here, because an exec resets them, so the programs that a task starts can
// still be interrupted. For the same reason they do nothing special in a process that a task has forked.
#include "worker/signal_settings.hpp"

#include <pthread.h>

#include "worker/crash_handler.hpp"

namespace isopool::detail {
namespace {

/// Ctrl-C reaches the whole process group. It is the host's to act on, and workers end with the host.
void survive_interrupt(int signal, siginfo_t* /*origin*/, void* /*context*/) {
  if (is_tasks_child()) die_of(signal);
}

/// A service manager signals all processes of a service, whose host then wants its tasks to finish.
void survive_if_from_outside(int signal, siginfo_t* origin, void* /*context*/) {
  if (is_tasks_child() || !is_from_outside(*origin)) die_of(signal);
}

bool is_survival_handler(const struct sigaction& action) noexcept {
  return action.sa_sigaction == &survive_interrupt || action.sa_sigaction == &survive_if_from_outside;
}

/// The handlers end a forked child by themselves, but ThreadSanitizer may never run a handler there.
void remove_handlers_in_child() noexcept {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    if (is_survival_handler(os::action_of(signal))) static_cast<void>(std::signal(signal, SIG_DFL));
  }
}

}  // namespace

SignalSettings SignalSettings::capture() noexcept {
  const os::SignalMask mask;
  SignalSettings settings;
  for (int signal = 1; signal < NSIG; ++signal) {
    if (os::is_reserved_by_glibc(signal)) continue;
    const struct sigaction action = os::action_of(signal);
    const auto bit = static_cast<std::size_t>(signal);
    // A worker that makes a pool passes on what its own host had.
    const bool is_default =
        action.sa_handler == SIG_DFL || action.sa_sigaction == &survive_interrupt || is_crash_handler(action);
    settings.ignored[bit] = action.sa_handler == SIG_IGN;
    settings.handled[bit] = !settings.ignored[bit] && (!is_default || mask.blocks(signal));
  }
  return settings;
}

void SignalSettings::apply() const noexcept {
  ::pthread_atfork(nullptr, nullptr, &remove_handlers_in_child);
  os::set_handler(SIGINT, &survive_interrupt);
  if (handled[SIGINT]) static_cast<void>(std::signal(SIGINT, SIG_IGN));
  if (handled[SIGTERM]) os::set_handler(SIGTERM, &survive_if_from_outside);
  if (handled[SIGHUP]) os::set_handler(SIGHUP, &survive_if_from_outside);
  // MPICH's launcher tells a rank of another's death by sending this to its whole process group.
  if (handled[SIGUSR1]) os::set_handler(SIGUSR1, &survive_if_from_outside);
  for (int signal = 1; signal < NSIG; ++signal) {
    // With SIGCHLD ignored, a task could not wait for its children.
    if (signal == SIGCHLD || !ignored[static_cast<std::size_t>(signal)]) continue;
    static_cast<void>(std::signal(signal, SIG_IGN));
  }
}

bool is_workers_own_handler(const struct sigaction& action) noexcept {
  return is_survival_handler(action) || is_crash_handler(action);
}

void forget_signal_handlers() noexcept {
  for (int signal = 1; signal < NSIG; ++signal) static_cast<void>(std::signal(signal, SIG_DFL));
}

}  // namespace isopool::detail
