#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "isopool/timeout.hpp"

namespace isopool::detail {

/// The options of a task, as every part sees them. They travel as their bytes, to a worker and across MPI. A
/// new option needs a field here, a line in `terms_from()`, and the code that acts on it. `unused` must then
/// be resized to leave no padding.
struct TaskTerms {
  /// Returns the time at which an item that starts then has overrun its timeout or its deadline.
  [[nodiscard]] Deadline time_limit(Clock::time_point start) const noexcept {
    return std::min(deadline_after(start, timeout), deadline);
  }
  [[nodiscard]] bool has_time_limit() const noexcept { return !timeout.is_never() || deadline != never; }

  friend bool operator==(const TaskTerms&, const TaskTerms&) = default;

  Timeout timeout{};
  Deadline deadline = never;
  std::uint64_t tag = 0;
  int retries = 0;
  int priority = 0;
  bool is_reported = false;  // for its future, or for `on_task_done`
  bool captures_output = false;
  /// Its items add to one sum, which only the last of them returns. So one worker runs them all, they settle
  /// together, and a retry begins with the first.
  bool is_group = false;
  std::array<std::uint8_t, 5> unused{};  // padding would carry stray bytes of the program to a worker
};
static_assert(std::has_unique_object_representations_v<TaskTerms>);

inline constexpr TaskTerms default_terms;

}  // namespace isopool::detail
