#pragma once

#include <utility>

#include "isopool/detail/future/callback.hpp"
#include "schedule/backlog.hpp"

namespace isopool::detail {

/// What comes up under a pool's lock but may run user code, and so waits until after it.
struct DeferredWork {
  [[nodiscard]] bool empty() const noexcept { return finished.empty() && callbacks.empty(); }
  void take_all(DeferredWork& other) noexcept {
    finished.splice(finished.end(), other.finished);
    callbacks.splice(other.callbacks);
    is_for_user_threads |= std::exchange(other.is_for_user_threads, false);
  }
  /// Releases the jobs for which that is quick and runs no user code.
  void release_plain_jobs() noexcept {
    JobList others;
    finished.clear_and_dispose([&](Job* job) {
      if (!job->try_release()) others.push_back(*job);
    });
    finished.swap(others);
  }
  void run() noexcept {
    finished.clear_and_dispose([](Job* job) { job->release(); });
    if (!callbacks.empty()) callbacks.run();
  }

  JobList finished;  // jobs to be released
  CallbackQueue callbacks;
  bool is_for_user_threads = false;  // the thread that has the lock is to run none of the user's code
};

}  // namespace isopool::detail
