#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace isopool::os {

/// Says what could not be done and, where a limit is the likely cause, which limit to raise.
[[nodiscard]] std::system_error system_error(const std::string& action, int code = errno);

/// Call while handling an exception: its errno, for a process that can be sent only a number.
[[nodiscard]] int current_error_code() noexcept;

/// Repeats a system call that the host's signal handlers interrupt.
template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result == -1 && errno == EINTR) result = call();
  return result;
}

}  // namespace isopool::os
