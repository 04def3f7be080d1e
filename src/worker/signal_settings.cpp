// Handlers stand in for SIG_IGN here, because an exec resets them, so the programs that a task starts can
// still be interrupted. For the same reason they do nothing special in a process that a task has forked.
#include "worker/signal_settings.hpp"

#include <pthread.h>

#include <cstdint>

#include "os/fork.hpp"
#include "os/signals.hpp"
#include "worker/crash_handler.hpp"

namespace isopool::detail {
namespace {

constinit std::uint32_t worker_epoch = 0;

/// Ctrl-C reaches the whole process group. It is the host's to act on, and workers end with the host.
void survive_interrupt(int signal, siginfo_t* /*origin*/, void* /*context*/) {
  if (os::process_epoch() != worker_epoch) die_of(signal);
}

/// A service manager signals all processes of a service, whose host then wants its tasks to finish.
void survive_if_from_outside(int signal, siginfo_t* origin, void* /*context*/) {
  if (os::process_epoch() != worker_epoch || !is_from_outside(*origin)) die_of(signal);
}

void install_handler(int signal, void (*handler)(int, siginfo_t*, void*)) noexcept {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  ::sigaction(signal, &action, nullptr);
}

/// The handlers end a forked child by themselves, but ThreadSanitizer may never run a handler there.
void remove_handlers_in_child() noexcept {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_sigaction == &survive_interrupt || action.sa_sigaction == &survive_if_from_outside) {
      static_cast<void>(std::signal(signal, SIG_DFL));
    }
  }
}

}  // namespace

SignalSettings SignalSettings::capture() noexcept {
  const os::SignalMask mask;
  SignalSettings settings;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    if (::sigaction(signal, nullptr, &action) != 0) continue;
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
  worker_epoch = os::process_epoch();
  ::pthread_atfork(nullptr, nullptr, &remove_handlers_in_child);
  install_handler(SIGINT, &survive_interrupt);
  if (handled[SIGINT]) static_cast<void>(std::signal(SIGINT, SIG_IGN));
  if (handled[SIGTERM]) install_handler(SIGTERM, &survive_if_from_outside);
  if (handled[SIGHUP]) install_handler(SIGHUP, &survive_if_from_outside);
  // MPICH's launcher tells a rank of another's death by sending this to its whole process group.
  if (handled[SIGUSR1]) install_handler(SIGUSR1, &survive_if_from_outside);
  for (int signal = 1; signal < NSIG; ++signal) {
    // With SIGCHLD ignored, a task could not wait for its children.
    if (signal == SIGCHLD || !ignored[static_cast<std::size_t>(signal)]) continue;
    static_cast<void>(std::signal(signal, SIG_IGN));
  }
}

bool is_workers_own_handler(const struct sigaction& action) noexcept {
  return action.sa_sigaction == &survive_interrupt || action.sa_sigaction == &survive_if_from_outside ||
         is_crash_handler(action);
}

void forget_signal_handlers() noexcept {
  for (int signal = 1; signal < NSIG; ++signal) static_cast<void>(std::signal(signal, SIG_DFL));
}

}  // namespace isopool::detail
