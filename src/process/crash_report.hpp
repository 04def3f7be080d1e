// The errors of tasks whose worker died, and of pools whose workers cannot start. A status is as from
// waitpid.
#pragma once

#include <exception>
#include <optional>
#include <string>
#include <string_view>

#include "process/worker_process.hpp"
#include "schedule/backlog.hpp"

namespace isopool::detail {

/// Such as "exited with code 3".
[[nodiscard]] std::string describe_death(int status, KillReason reason);

/// Whether the worker is sandboxed, and has died for breaking a rule.
[[nodiscard]] bool is_violation(const WorkerProcess& worker, int status) noexcept;

/// The messages of these three are one line, and then the last lines of `error_output`.
[[nodiscard]] std::exception_ptr crash_error(const Slice& lost, const WorkerProcess& worker, int status,
                                             std::string_view error_output) noexcept;
[[nodiscard]] std::exception_ptr timeout_error(const Slice& lost, const WorkerProcess& worker,
                                               Clock::time_point start, Timeout load_limit,
                                               std::string_view error_output) noexcept;
[[nodiscard]] std::exception_ptr stuck_task_error(const Slice& lost, const WorkerProcess& worker,
                                                  std::string_view error_output) noexcept;
/// Returns the error of a task that was in shared memory when that was overwritten, and that no worker
/// accounts for.
[[nodiscard]] std::exception_ptr damage_error(const Slice& lost, bool is_sandboxed) noexcept;
/// Returns the error of a task that one sandboxed worker after another has not begun.
[[nodiscard]] std::exception_ptr refusal_error(const Slice& lost) noexcept;

/// Returns the error of the calls that a dedicated worker did not get to.
[[nodiscard]] std::exception_ptr loss_error(const WorkerProcess& worker, int status,
                                            bool is_constructed) noexcept;

/// Returns nothing unless the worker died in the middle of its clean-up, or of its actor's destructor.
[[nodiscard]] std::optional<std::string> describe_cut_clean_up(const WorkerProcess& worker, int status);

[[nodiscard]] std::exception_ptr start_error(const WorkerProcess& worker, int status, bool has_initializer,
                                             Timeout start_timeout) noexcept;
[[nodiscard]] std::exception_ptr hung_fork_error() noexcept;
/// Returns the error that a `not_started` event stands for.
[[nodiscard]] std::exception_ptr fork_error(const ServerEvent& event) noexcept;

}  // namespace isopool::detail
