#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <thread>

namespace isopool::os {

/// Blocks signals in this thread for a while. Threads started meanwhile keep them blocked, and so
/// never take a signal that the host waits for elsewhere.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept;
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t previous_{};
};

/// The signals that the constructing thread blocks.
class SignalMask {
 public:
  SignalMask() noexcept { ::pthread_sigmask(SIG_SETMASK, nullptr, &blocked_); }
  void apply_to_this_thread() const noexcept { ::pthread_sigmask(SIG_SETMASK, &blocked_, nullptr); }

 private:
  sigset_t blocked_{};
};

/// What `top` and `gdb` show. The kernel keeps 15 characters.
void name_this_thread(const std::string& name) noexcept;

[[nodiscard]] std::thread start_thread(const std::string& name, std::function<void()> body);

/// Runs `body` on a new thread whose stack is as large as a main thread's, and waits for it.
void run_on_fresh_thread(std::function<void()> body);

}  // namespace isopool::os
