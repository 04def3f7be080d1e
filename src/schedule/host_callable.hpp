#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <typeinfo>
#include <vector>

#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/schedule/host_handle.hpp"
#include "os/mutex.hpp"
#include "schedule/host_call.hpp"
#include "schedule/user_threads.hpp"

namespace isopool::detail {

/// The callable of a HostFunction, in the process that made it.
///
/// Each pool queues its own tasks' calls and runs them on its own threads. So that only one call runs at a
/// time, the pools that have calls stand in a line, and only the first may run any.
class HostCallable final : public HostTarget {
 public:
  HostCallable(std::shared_ptr<void> body, const std::type_info& own_signature) noexcept
      : signature(own_signature), body_(std::move(body)) {}

  ~HostCallable() override;

  void accept(std::unique_ptr<EncodedHostCall> call, Scheduler& pool) ISOPOOL_LOCKED override;
  [[nodiscard]] void* body() const noexcept { return body_.get(); }

  /// Returns whether the pool is now first. The caller holds that pool's lock.
  [[nodiscard]] bool join_line(const Backend& pool);
  /// Puts the first pool in line again if another waits behind it, and returns whether one does.
  [[nodiscard]] bool try_rejoin_line() noexcept;
  /// Ends the first pool's turn, and begins that of the next which still has calls.
  void pass_turn() noexcept ISOPOOL_UNLOCKED;

  /// Set on a host thread. That is already listed as idle when it lets go of a function, so it leaves the
  /// callable's destructor to these threads.
  static constinit inline thread_local UserThreads* destroys_callables = nullptr;

  const std::type_info& signature;
  std::atomic<ServeHostCall> serve = nullptr;  // set before a handle first leaves the process
  std::atomic<std::thread::id> running_on;     // no thread's, between calls

 private:
  std::shared_ptr<void> body_;
  os::Mutex mutex_;
  std::vector<std::shared_ptr<Backend>> line_ ISOPOOL_GUARDED_BY(mutex_);
};

}  // namespace isopool::detail
