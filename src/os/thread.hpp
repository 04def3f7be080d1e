// std::thread cannot be given a stack size.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace isopool::os {

/// What a main thread would have under `ulimit -s`, but at least 8 MiB, and 256 MiB for "unlimited".
[[nodiscard]] std::size_t default_stack_size() noexcept;
/// The stack to allocate so that `usable` bytes are left: glibc takes thread-local storage out of it.
[[nodiscard]] std::size_t gross_stack_size(std::size_t usable) noexcept;
/// As wide as the gap under a main stack, so that a large frame cannot step over it.
inline constexpr std::size_t stack_guard_size = std::size_t{1} << 20;

/// The bytes of this thread's stack below the caller. Nothing on a stack that is not the thread's own.
[[nodiscard]] std::optional<std::size_t> stack_left() noexcept;

/// What `top` and `gdb` show. The kernel keeps 15 characters.
void name_this_thread(const std::string& name) noexcept;
/// Ends a Thread as if its body had returned, but destroys nothing on its stack. On another thread it
/// returns. pthread_exit() would unwind with libgcc, which crashes in frames that libc++ handles.
void end_this_thread() noexcept;

/// A thread that is detached unless it has been joined.
class Thread {
 public:
  Thread() noexcept = default;
  /// `body` can use all of `stack_size`. Throws std::system_error.
  Thread(const std::string& name, std::function<void()> body, std::size_t stack_size = default_stack_size());
  /// On a stack of the caller's, which must outlive the thread.
  Thread(const std::string& name, std::function<void()> body, std::span<std::byte> stack);
  Thread(Thread&& other) noexcept : handle_(std::exchange(other.handle_, std::nullopt)) {}
  Thread& operator=(Thread other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Thread() { detach(); }

  [[nodiscard]] bool joinable() const noexcept { return handle_.has_value(); }
  /// Both do nothing unless it is joinable.
  void join() noexcept;
  void detach() noexcept;

 private:
  void start(const std::string& name, std::function<void()> body, void* stack, std::size_t stack_size);

  std::optional<pthread_t> handle_;
};

}  // namespace isopool::os
