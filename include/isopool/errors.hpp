// The errors that isopool reports. Each can be made from a message, so tests can fake one.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace isopool {

/// The base of every error below.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The future was cancelled or its task killed.
class CancelledError : public Error {
 public:
  using Error::Error;
};

/// A wait ran out of time. The task goes on.
class TimeoutError : public Error {
 public:
  using Error::Error;
};

/// A future, promise or pool was used in a state that does not allow it.
class InvalidStateError : public Error {
 public:
  using Error::Error;
};

/// The task allocated more than `PoolOptions::memory_limit`.
class MemoryLimitExceeded : public Error {
 public:
  using Error::Error;
};

/// An argument or result could not be saved or loaded.
class SerializationError : public Error {
 public:
  using Error::Error;
};

/// The workers do not know the submitted function.
class UnregisteredTask : public Error {
 public:
  using Error::Error;
};

/// Work was submitted to a pool that is shut down.
class ShutdownError : public Error {
 public:
  using Error::Error;
};

/// The pool cannot have workers any more.
class BrokenExecutor : public Error {
 public:
  using Error::Error;
};

/// The actor's worker has died, or its constructor failed, so the call did not run.
class ActorLost : public Error {
 public:
  using Error::Error;
};

namespace detail {

inline constexpr std::size_t longest_module_name = 103;

/// The module that held a frame's address in the worker.
struct FrameModule {
  std::string file_name{};   // empty for the executable
  std::uintptr_t begin = 0;  // zero if it was in none
  std::uint64_t build_id = 0;
};

struct CrashReport {
  int signal = 0;
  int exit_code = 0;
  pid_t pid = 0;
  std::string task_name{};
  /// Innermost first, as the worker had them. Naming them is slow, so it waits until somebody asks.
  std::vector<std::uintptr_t> addresses{};
  /// Used in place of `addresses` once those have been named, for another host.
  std::string named_trace{};
  /// For each of `addresses`, as far as the worker could tell.
  std::vector<FrameModule> modules{};
};

}  // namespace detail

/// The task ran for longer than `TaskOptions::timeout`, or missed its `deadline`.
class TaskTimeout : public Error {
 public:
  using Error::Error;
  TaskTimeout(const std::string& message, std::shared_ptr<const detail::CrashReport> report);

  /// Where the worker process was at the time limit, as WorkerCrashed gives it. Empty on a thread.
  [[nodiscard]] std::string stack_trace() const;

 private:
  std::shared_ptr<const detail::CrashReport> report_;
};

/// A wait or a task can never end. The message says what it waits for, and gives the cure.
class Deadlock : public Error {
 public:
  using Error::Error;
  Deadlock(const std::string& message, std::shared_ptr<const detail::CrashReport> report);

  /// Where the worker process was stuck, as WorkerCrashed gives it. Empty for a wait in the program.
  [[nodiscard]] std::string stack_trace() const;

 private:
  std::shared_ptr<const detail::CrashReport> report_;
};

/// The worker process died while it ran this task.
class WorkerCrashed : public Error {
 public:
  explicit WorkerCrashed(const std::string& message, int signal = 0, int exit_code = 0);
  WorkerCrashed(const std::string& message, std::shared_ptr<const detail::CrashReport> report);

  /// The signal that ended the worker, or 0 if it exited.
  [[nodiscard]] int signal() const noexcept { return report_->signal; }
  [[nodiscard]] int exit_code() const noexcept { return report_->exit_code; }
  [[nodiscard]] pid_t pid() const noexcept { return report_->pid; }
  [[nodiscard]] const std::string& task_name() const noexcept { return report_->task_name; }

  /// A frame a line, innermost first. Empty if the worker had no chance to record one, as on SIGKILL.
  [[nodiscard]] std::string stack_trace() const;

 private:
  std::shared_ptr<const detail::CrashReport> report_;
};

/// A sandboxed worker made a forbidden system call or sent a malformed message. The task is never retried.
class SandboxViolation : public WorkerCrashed {
 public:
  using WorkerCrashed::WorkerCrashed;
};

/// The kernel or this build of isopool lacks something that a sandbox needs. The message names it.
class SandboxUnavailable : public Error {
 public:
  using Error::Error;
};

/// Mixed into an exception whose own type could not leave the worker. It is no `std::exception`,
/// since that base would then be ambiguous.
class RemoteException {
 public:
  explicit RemoteException(const std::string& type_name, const std::string& message = {});
  RemoteException(const RemoteException&) = default;
  RemoteException& operator=(const RemoteException&) = default;
  virtual ~RemoteException() = default;

  /// The type that the task threw.
  [[nodiscard]] const std::string& type_name() const noexcept { return text_->type_name; }
  [[nodiscard]] virtual const char* what() const noexcept { return text_->message.c_str(); }

 private:
  struct Text {
    std::string type_name;
    std::string message;
  };
  std::shared_ptr<const Text> text_;
};

}  // namespace isopool
