#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "channel/item_mark.hpp"
#include "isopool/task_report.hpp"
#include "os/usage.hpp"
#include "process/output_pipe.hpp"

namespace isopool::detail {

/// What a worker has told of the item that it is running, until that has an outcome.
struct ItemRecord {
  /// Stands in for the mark that a dead worker did not publish. `usage` is the fork server's word, and
  /// `own_peak` that of the worker's crash handler, or zero.
  void end_by_death(const os::Usage& usage, std::size_t peak_at_kill, std::size_t own_peak,
                    Clock::time_point now) noexcept;
  /// Adds this attempt to the report.
  void fill(TaskReport& report, bool with_output) const noexcept;

  std::optional<ItemMark> start;
  std::optional<ItemMark> end;
  std::chrono::nanoseconds load_time{};  // which its timeout does not count
  bool is_loading = false;
  /// Null until the worker first captures.
  PerStream<std::shared_ptr<OutputPipe>> pipes;
};

}  // namespace isopool::detail
