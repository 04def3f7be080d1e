#pragma once

#include <algorithm>
#include <chrono>

#include "isopool/timeout.hpp"

namespace isopool::detail::mpi {

/// How long another rank has gone unheard while this one was listening.
class Silence {
 public:
  /// Follows each look for messages. A long gap between two looks was a pause of this rank's own, or of the
  /// whole job, so it counts for little.
  void note_look(bool has_heard, Clock::duration since_last_look, Timeout rank_timeout) noexcept {
    length_ = has_heard ? Clock::duration::zero()
                        : length_ + std::min(since_last_look, rank_timeout.duration() / 4);
  }

  [[nodiscard]] bool has_lasted(int times, Timeout rank_timeout) const noexcept {
    return length_ / times >= rank_timeout.duration();
  }

 private:
  Clock::duration length_{};
};

}  // namespace isopool::detail::mpi
