// These are the errors that isopool reports. Your own tests can construct each of them from a message.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "isopool/detail/future/crash_report.hpp"

namespace isopool {

/// Every error type of isopool derives from this one.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The future was cancelled or its task killed.
class CancelledError : public Error {
 public:
  using Error::Error;
};

/// A wait expired. The task that it waited for is not affected.
class TimeoutError : public Error {
 public:
  using Error::Error;
};

/// A future, promise or pool was used in a state that does not allow it.
class InvalidStateError : public Error {
 public:
  using Error::Error;
};

/// The task let a `std::bad_alloc` escape under `PoolOptions::memory_limit`.
class MemoryLimitExceeded : public Error {
 public:
  using Error::Error;
};

/// An argument or result could not be serialized or deserialized.
class SerializationError : public Error {
 public:
  using Error::Error;
};

/// The workers do not know the submitted task, or would have a different build of its code.
class UnregisteredTask : public Error {
 public:
  using Error::Error;
};

/// Work was submitted to a pool that is shut down.
class ShutdownError : public Error {
 public:
  using Error::Error;
};

/// The pool cannot start any worker. The message gives the cause.
class BrokenExecutor : public Error {
 public:
  using Error::Error;
};

/// The actor's worker has died, or its constructor failed, so the call did not run.
class ActorLost : public Error {
 public:
  using Error::Error;
};

/// The task ran for longer than `TaskOptions::timeout`, or missed its `deadline`.
class TaskTimeout : public Error {
 public:
  using Error::Error;
  TaskTimeout(const std::string& message, std::shared_ptr<const detail::CrashReport> report);

  /// Says where the worker process was at the time limit, one frame per line. It is empty on a thread pool.
  [[nodiscard]] std::string stack_trace() const;

 private:
  std::shared_ptr<const detail::CrashReport> report_;
};

/// A wait or a task can never end. The message says what it waits for, and what to do.
class Deadlock : public Error {
 public:
  using Error::Error;
  Deadlock(const std::string& message, std::shared_ptr<const detail::CrashReport> report);

  /// Says where the worker process was stuck, one frame per line. It is empty for a wait in the program.
  [[nodiscard]] std::string stack_trace() const;

 private:
  std::shared_ptr<const detail::CrashReport> report_;
};

/// The worker process died while it ran this task.
class WorkerCrashed : public Error {
 public:
  /// Makes the error without a real crash, as your own tests may.
  explicit WorkerCrashed(const std::string& message, int signal = 0, int exit_code = 0);
  WorkerCrashed(const std::string& message, std::shared_ptr<const detail::CrashReport> report);

  /// Returns the signal that ended the worker, or 0 if it exited.
  [[nodiscard]] int signal() const noexcept { return report_->signal; }
  /// Returns the worker's exit status, if it exited.
  [[nodiscard]] int exit_code() const noexcept { return report_->exit_code; }
  /// Returns the ID of the worker process.
  [[nodiscard]] pid_t pid() const noexcept { return report_->pid; }
  /// Returns the name of the task that the worker had.
  [[nodiscard]] const std::string& task_name() const noexcept { return report_->task_name; }

  /// Says where the worker was, with one frame per line and the innermost first. It is empty if the worker
  /// had no chance to record that, as after SIGKILL.
  [[nodiscard]] std::string stack_trace() const;

 private:
  std::shared_ptr<const detail::CrashReport> report_;
};

/// A sandboxed worker made a forbidden system call or sent a malformed message. The task is never retried.
class SandboxViolation : public WorkerCrashed {
 public:
  using WorkerCrashed::WorkerCrashed;
};

/// The MPI rank that held this task was given up. The task may have run, and may still be running there.
class RankLost : public WorkerCrashed {
 public:
  RankLost(const std::string& message, int rank, const std::string& task_name = {});

  [[nodiscard]] int rank() const noexcept { return rank_; }

 private:
  int rank_;
};

/// The kernel or this build of isopool lacks something that a sandbox needs. The message names it.
class SandboxUnavailable : public Error {
 public:
  using Error::Error;
};

/// An exception whose own type could not be rebuilt in the program can also be caught as this class. It does
/// not derive from `std::exception`, since that base would then be ambiguous.
class RemoteException {
 public:
  /// Makes one from the name of the original type and its message.
  explicit RemoteException(const std::string& type_name, const std::string& message = {});
  RemoteException(const RemoteException&) = default;
  RemoteException& operator=(const RemoteException&) = default;
  virtual ~RemoteException() = default;

  /// Returns the name of the type that the task threw.
  [[nodiscard]] const std::string& type_name() const noexcept { return text_->type_name; }
  /// Returns the original exception's message.
  [[nodiscard]] virtual const char* what() const noexcept { return text_->message.c_str(); }

 private:
  struct Text {
    std::string type_name;
    std::string message;
  };
  std::shared_ptr<const Text> text_;
};

}  // namespace isopool
