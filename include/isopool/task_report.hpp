#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>

namespace isopool {

/// What one task, or one item of a map, did. From `started` on, it describes the last attempt.
struct TaskReport {
  /// The most that is kept of each stream: its end.
  static constexpr std::size_t output_limit = std::size_t{1} << 20;

  std::string task_name{};
  /// Null on success, and a CancelledError if it was cancelled.
  std::exception_ptr error{};
  std::chrono::steady_clock::time_point submitted{};
  std::optional<std::chrono::steady_clock::time_point> started{};
  std::chrono::steady_clock::time_point finished{};
  /// Zero if it never ran.
  int attempts = 0;
  int worker_index = -1;
  pid_t pid = 0;
  /// Of the worker process and the children that it waited for, or of the pool's thread.
  std::chrono::nanoseconds cpu_time{};
  /// The worker's highest resident bytes during the task. Zero on threads.
  std::size_t peak_memory = 0;
  /// What it and its children wrote to descriptors 1 and 2, under `capture_output`. Empty on threads.
  std::string output{};
  std::string error_output{};
  /// For a call on an actor, a number that no other actor of the program has. Otherwise zero.
  std::uint64_t actor_serial = 0;
  /// That of its TaskOptions.
  std::uint64_t tag = 0;
};

namespace detail {

[[noreturn]] void throw_no_report();

}  // namespace detail
}  // namespace isopool
