// One call from a task to a HostFunction, from its arrival in the program until it has run.
#pragma once

#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>

#include "codec/flow_bytes.hpp"
#include "future/running_host_call.hpp"
#include "heap/host_extent.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/detail/future/task_memory.hpp"
#include "schedule/backlog.hpp"
#include "schedule/pool_lock.hpp"

namespace isopool::detail {

class HostCallable;
class Scheduler;

/// Each kind of pool derives one that knows the way back to the task.
class HostCall
    : public boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>,
      public InTaskMemory {
 public:
  enum class Kind : std::uint8_t {
    call,        // the task waits for the outcome
    post,        // it has gone on
    paced_post,  // it waits until the function's queue has room
  };

  HostCall(const HostCall&) = delete;
  HostCall& operator=(const HostCall&) = delete;
  virtual ~HostCall() = default;

  [[nodiscard]] HostCaller caller() const noexcept { return {slice.job, slice.first, kind == Kind::call}; }

  /// Calls the function, and lets go of the arguments. Keeps the outcome, or prints a post's exception.
  void run() noexcept ISOPOOL_UNLOCKED;
  /// The same with that error in place of running.
  void refuse(const std::exception_ptr& error) noexcept ISOPOOL_UNLOCKED;
  /// Lets the task go on. It comes once, unless the kind is `post`.
  virtual void answer() noexcept ISOPOOL_LOCKED = 0;

  const Kind kind;
  const Slice slice;  // its first item makes the call, and the others wait behind that in the same worker
  const std::size_t bytes;

  // Written by the HostQueues.
  HostCallable* function = nullptr;  // null if the call is only passed on
  std::uint64_t retries_seen = 0;    // the pool's count as the call arrived
  boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>
      among_waiting;

 protected:
  HostCall(Kind own_kind, const Slice& caller, std::size_t held_bytes) noexcept
      : kind(own_kind), slice(caller), bytes(held_bytes) {}

 private:
  virtual void invoke() = 0;
  virtual void keep_error(const std::exception_ptr& error) noexcept = 0;
  virtual void drop_arguments() noexcept = 0;
};

/// A call from another process.
class EncodedHostCall : public HostCall {
 public:
  enum class Outcome : std::uint8_t { value, error, out_of_memory };

  Payload arguments;
  std::size_t result_limit = 0;  // that of the pool which runs it
  Outcome outcome = Outcome::value;
  Payload reply;  // the value or the exception

 protected:
  EncodedHostCall(Kind own_kind, const Slice& caller, Payload encoded) noexcept
      : HostCall(own_kind, caller, flow_bytes(encoded)), arguments(std::move(encoded)) {}

  /// Throws SerializationError if they were refused on their way.
  virtual void check_arguments() const {}
  /// Throws SerializationError if that cannot reach the task.
  virtual void check_reply(const Payload& /*value*/) const {}

 private:
  void invoke() final;
  void keep_error(const std::exception_ptr& error) noexcept final;
  void drop_arguments() noexcept final { arguments.clear(); }
};

/// Where a worker's calls to one function go: to its callable, or on an MPI rank towards that.
class HostTarget : public HostExtent, public std::enable_shared_from_this<HostTarget> {
 public:
  /// Null unless that is the name of a live one.
  [[nodiscard]] static std::shared_ptr<HostTarget> find(std::uint64_t name) noexcept {
    return std::static_pointer_cast<HostTarget>(HostExtent::find(name));
  }

  /// Takes a call from a task of that pool. Throws std::bad_alloc.
  virtual void accept(std::unique_ptr<EncodedHostCall> call, Scheduler& pool) ISOPOOL_LOCKED = 0;
  /// Returns the name that the function has in the program that made it.
  [[nodiscard]] virtual std::uint64_t original_name() const noexcept { return name(); }
};

}  // namespace isopool::detail
