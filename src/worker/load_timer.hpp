#pragma once

#include "worker/parent_link.hpp"

namespace isopool::detail {

/// While this lives, the worker loads something that it keeps for later tasks. That time does not count
/// towards the running item's timeout, or else each kill would only make the next item begin the load again.
class LoadTimer {
 public:
  explicit LoadTimer(ParentLink& link) : link_(link) { tell_parent({LoadTime::unfinished}); }
  LoadTimer(const LoadTimer&) = delete;
  LoadTimer& operator=(const LoadTimer&) = delete;
  ~LoadTimer() { tell_parent({std::chrono::nanoseconds(Clock::now() - start_).count()}); }

 private:
  void tell_parent(LoadTime time) {
    if (!link_.timed_call) return;
    const std::lock_guard lock(link_.task_mutex);
    link_.publish(FrameKind::loading, *link_.timed_call, time);
    link_.wake_parent_for_results();
  }

  ParentLink& link_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace isopool::detail
