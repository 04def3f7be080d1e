#pragma once

#include <csignal>
#include <initializer_list>
#include <optional>

namespace isopool::os {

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
