#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <span>

#include "os/futex.hpp"
#include "os/thread.hpp"

namespace isopool::detail {

/// The thread of the fork server that forks the workers of all pools with one stack size. A worker is a copy
/// of it, so it has that stack size, fresh thread-locals and no other thread. And workers being its children,
/// any child of the server's main thread is an orphan, which one system call can then rule out.
///
/// It runs only while the main thread waits for it, so no fork finds a lock held.
class ForkThread {
 public:
  /// The stack that the server's main thread should be given.
  [[nodiscard]] static std::size_t main_stack_size() noexcept;

  /// Throws std::system_error.
  explicit ForkThread(std::size_t stack_size);
  ForkThread(const ForkThread&) = delete;
  ForkThread& operator=(const ForkThread&) = delete;
  ~ForkThread();

  /// Runs `action`, which must not throw, on the thread. False if it is stuck there for good.
  [[nodiscard]] bool run(const std::function<void()>& action);
  /// False where `run()` uses the calling thread.
  [[nodiscard]] bool is_separate() const noexcept { return thread_.joinable(); }

 private:
  enum State : std::uint32_t { idle, busy, ending };

  void serve();
  void set_state(State state) noexcept;

  std::span<std::byte> stack_;  // with its guard
  os::FutexWord state_ = idle;
  const std::function<void()>* action_ = nullptr;
  std::atomic<pid_t> thread_id_ = 0;
  os::Thread thread_;
};

}  // namespace isopool::detail
