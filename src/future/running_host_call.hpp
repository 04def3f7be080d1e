#pragma once

#include <cstdint>

#include "future/job_extras.hpp"

namespace isopool::detail {

/// The item that has made a call to a HostFunction. Its job is not settled before the call has returned.
struct HostCaller {
  /// Whether the other job can start only after the call, since both are on one actor.
  [[nodiscard]] bool holds_up_actor_for(const Job& other) const noexcept {
    return waits && job->extras && job->extras->lane && other.extras &&
           other.extras->lane == job->extras->lane && other.scheduling.order > job->scheduling.order;
  }

  const Job* job;
  ItemIndex item;
  bool waits;  // false for a post
};

/// The call to a HostFunction that this thread is running.
struct RunningHostCall {
  static constinit inline thread_local const RunningHostCall* current = nullptr;

  std::uint64_t function;  // its name
  HostCaller caller;
};

}  // namespace isopool::detail
