#pragma once

#include <functional>
#include <iosfwd>
#include <memory>

#include "isopool/task_report.hpp"

namespace isopool {

namespace detail {
struct TimelineData;
}

/// A Timeline gathers reports, and shows which worker ran which task, and when. Any thread may use it, and
/// copies share one record.
class Timeline {
 public:
  /// Makes an empty timeline.
  Timeline();
  Timeline(const Timeline&) = default;
  Timeline& operator=(const Timeline&) = default;
  ~Timeline() = default;

  /// Returns a `PoolOptions::on_task_done` that adds to this timeline. It may outlive this object.
  [[nodiscard]] std::function<void(const TaskReport&)> recorder() const;

  /// Draws a picture with one row per worker. When there are many tasks, neighbours share a bar, so the size
  /// of the picture is bounded.
  void write_svg(std::ostream& out) const;
  /// Writes Trace Event JSON, which Perfetto opens, with one event per task.
  void write_trace(std::ostream& out) const;

 private:
  std::shared_ptr<detail::TimelineData> data_;
};

}  // namespace isopool
