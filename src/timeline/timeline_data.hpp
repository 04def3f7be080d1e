#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <iosfwd>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "isopool/detail/future/job.hpp"

namespace isopool::detail {

/// As much of a TaskReport as a timeline shows.
struct TimelineEntry {
  /// The start of a message and the ends of the streams.
  struct Texts {
    static constexpr std::size_t longest = 1024;

    std::string message;
    std::string output;
    std::string error_output;
  };
  static constexpr int never_ran = -1;
  /// An actor has no index, so its row is this plus its serial.
  static constexpr int first_actor = 1 << 30;

  Clock::time_point submitted;
  Clock::time_point started;  // or else when it ended
  Clock::time_point finished;
  std::chrono::nanoseconds cpu_time;
  std::size_t peak_memory;
  std::uint64_t tag;
  std::unique_ptr<const Texts> texts;  // null if all are empty
  std::uint32_t name;
  int worker;  // or `never_ran`
  pid_t pid;
  int attempts;
  Status ending;
};

struct TimelineData {
  std::mutex mutex;  // guards the rest
  std::deque<TimelineEntry> entries;
  std::vector<std::string> names;
  std::unordered_map<std::string, std::uint32_t> name_numbers;
  Clock::time_point begin = never;
  Clock::time_point end = Clock::time_point::min();
};

[[nodiscard]] inline std::string row_name(int worker) {
  if (worker == TimelineEntry::never_ran) return "never ran";
  const bool is_actor = worker >= TimelineEntry::first_actor;
  return is_actor ? "actor " + std::to_string(worker - TimelineEntry::first_actor)
                  : "worker " + std::to_string(worker);
}

void write_svg(const TimelineData& timeline, std::ostream& out);
void write_trace(const TimelineData& timeline, std::ostream& out);

}  // namespace isopool::detail
