#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>

namespace isopool {

/// A TaskReport says what one task, or one item of a map, did. After a retry, the members from `started` on
/// describe the last attempt.
struct TaskReport {
  /// `output` and `error_output` each keep at most this many bytes, from the end of what was written.
  static constexpr std::size_t output_limit = std::size_t{1} << 20;

  /// This is the task's registered name, or else the name of its function or type.
  std::string task_name{};
  /// This is the task's exception. It is null on success, and a CancelledError after a cancellation.
  std::exception_ptr error{};
  /// These say when the task was submitted, started and finished. `started` is empty if it never ran.
  std::chrono::steady_clock::time_point submitted{};
  std::optional<std::chrono::steady_clock::time_point> started{};
  std::chrono::steady_clock::time_point finished{};
  /// The task was run this many times.
  int attempts = 0;
  /// These identify the worker that ran the task. The index is -1 for an actor, or if the task never ran.
  int worker_index = -1;
  pid_t pid = 0;
  /// This is the CPU time of the worker process and of the children that the task waited for. On a thread
  /// pool it is that of the task's thread.
  std::chrono::nanoseconds cpu_time{};
  /// This is the worker's highest resident memory during the task, in bytes. It is 0 on a thread pool.
  std::size_t peak_memory = 0;
  /// With `capture_output`, these hold what the task and its child processes wrote to standard output and
  /// standard error. They are empty on a thread pool.
  std::string output{};
  std::string error_output{};
  /// This number identifies the call's actor within the program. It is 0 for any other task.
  std::uint64_t actor_serial = 0;
  /// This is the task's `TaskOptions::tag`.
  std::uint64_t tag = 0;
};

namespace detail {

[[noreturn]] void throw_no_report();

}  // namespace detail
}  // namespace isopool
