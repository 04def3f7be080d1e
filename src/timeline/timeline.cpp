#include "isopool/timeline.hpp"

#include <algorithm>

#include "future/describe.hpp"
#include "isopool/errors.hpp"
#include "timeline/text.hpp"
#include "timeline/timeline_data.hpp"

namespace isopool {
namespace detail {
namespace {

Status ending_of(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
    return Status::succeeded;
  } catch (const CancelledError&) {
    return Status::cancelled;
  } catch (...) {
    return Status::failed;
  }
}

std::unique_ptr<const TimelineEntry::Texts> texts_of(const TaskReport& report, Status ending) {
  using Texts = TimelineEntry::Texts;
  if (ending != Status::failed && report.output.empty() && report.error_output.empty()) return nullptr;
  return std::make_unique<Texts>(
      Texts{ending == Status::failed ? std::string(first_bytes(describe(report.error), Texts::longest)) : "",
            std::string(last_bytes(report.output, Texts::longest)),
            std::string(last_bytes(report.error_output, Texts::longest))});
}

int row_of(const TaskReport& report) noexcept {
  if (!report.started) return TimelineEntry::never_ran;
  if (report.worker_index >= 0) return report.worker_index;
  return TimelineEntry::first_actor +
         static_cast<int>(report.actor_serial % (TimelineEntry::first_actor / 2));
}

void add_report(TimelineData& timeline, const TaskReport& report) {
  const Status ending = ending_of(report.error);
  const Clock::time_point started = report.started.value_or(report.finished);
  TimelineEntry entry{.submitted = std::min(report.submitted, started),
                      .started = started,
                      .finished = std::max(started, report.finished),
                      .cpu_time = report.cpu_time,
                      .peak_memory = report.peak_memory,
                      .tag = report.tag,
                      .texts = texts_of(report, ending),
                      .name = 0,
                      .worker = row_of(report),
                      .pid = report.pid,
                      .attempts = report.attempts,
                      .ending = ending};
  const std::lock_guard lock(timeline.mutex);
  if (!timeline.name_numbers.contains(report.task_name)) {
    timeline.names.push_back(report.task_name);
    timeline.name_numbers.emplace(report.task_name, static_cast<std::uint32_t>(timeline.names.size() - 1));
  }
  entry.name = timeline.name_numbers.at(report.task_name);
  timeline.begin = std::min(timeline.begin, entry.started);
  timeline.end = std::max(timeline.end, entry.finished);
  timeline.entries.push_back(std::move(entry));
}

}  // namespace
}  // namespace detail

Timeline::Timeline() : data_(std::make_shared<detail::TimelineData>()) {}

std::function<void(const TaskReport&)> Timeline::recorder() const {
  return [data = data_](const TaskReport& report) { detail::add_report(*data, report); };
}

void Timeline::write_svg(std::ostream& out) const {
  const std::lock_guard lock(data_->mutex);
  detail::write_svg(*data_, out);
}

void Timeline::write_trace(std::ostream& out) const {
  const std::lock_guard lock(data_->mutex);
  detail::write_trace(*data_, out);
}

}  // namespace isopool
