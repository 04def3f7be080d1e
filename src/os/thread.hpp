#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <thread>

namespace isopool::os {

/// Blocks every signal in this thread for a while. Threads started meanwhile keep them blocked, and so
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

/// What `top` and `gdb` show. The kernel keeps 15 characters.
void name_this_thread(const std::string& name) noexcept;

[[nodiscard]] std::thread start_thread(const std::string& name, std::function<void()> body);

/// Runs `body` on a new thread whose stack is as large as a main thread's, and waits for it.
void run_on_fresh_thread(std::function<void()> body);

}  // namespace isopool::os
