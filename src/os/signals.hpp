#pragma once

#include <bitset>
#include <csignal>
#include <initializer_list>
#include <optional>

namespace isopool::os {

/// By signal number.
using SignalSet = std::bitset<NSIG>;

/// The signals that a program's own bugs raise.
[[nodiscard]] constexpr bool is_fault(int signal) noexcept {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGABRT ||
         signal == SIGTRAP || signal == SIGSYS;
}

/// glibc keeps the first few real-time signals for itself.
[[nodiscard]] inline bool is_reserved_by_glibc(int signal) noexcept {
  return signal > SIGSYS && signal < SIGRTMIN;
}

[[nodiscard]] inline sigset_t set_of(std::initializer_list<int> signals) noexcept {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : signals) ::sigaddset(&set, signal);
  return set;
}

/// It is the default action for a signal that cannot be asked about.
[[nodiscard]] inline struct sigaction action_of(int signal) noexcept {
  struct sigaction action{};
  ::sigaction(signal, nullptr, &action);
  return action;
}

/// The handler runs on the thread's alternate stack, if there is one.
inline void set_handler(int signal, void (*handler)(int, siginfo_t*, void*),
                        int flags = SA_RESTART) noexcept {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | flags;
  ::sigaction(signal, &action, nullptr);
}

/// The signals that the constructing thread blocks.
class SignalMask {
 public:
  SignalMask() noexcept { ::pthread_sigmask(SIG_SETMASK, nullptr, &blocked_); }

  [[nodiscard]] bool blocks(int signal) const noexcept { return ::sigismember(&blocked_, signal) == 1; }
  void apply_to_this_thread() const noexcept { ::pthread_sigmask(SIG_SETMASK, &blocked_, nullptr); }

 private:
  sigset_t blocked_{};
};

/// Blocks signals in this thread for a while. Threads started meanwhile keep them blocked, and so
/// never take a signal that the host waits for elsewhere.
class SignalsBlocked {
 public:
  explicit SignalsBlocked(std::optional<int> except = std::nullopt) noexcept {
    const sigset_t blocked = signals(except);
    ::pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { previous_.apply_to_this_thread(); }

  [[nodiscard]] static sigset_t signals(std::optional<int> except) noexcept {
    sigset_t all;
    ::sigfillset(&all);
    // Blocking these would only bypass the host's crash handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&all, fault);
    if (except) ::sigdelset(&all, *except);
    return all;
  }

 private:
  SignalMask previous_;
};

}  // namespace isopool::os
