#include <stdexcept>

#include "future/job_extras.hpp"
#include "isopool/detail/submitter.hpp"
#include "schedule/lane.hpp"
#include "stream/stream_buffer.hpp"

namespace isopool::detail {

void apply_role(FutureCore& task, const JobRole& role) {
  JobExtras& extras = extras_for(*task.job());
  extras.named_task = role.combines_with;
  extras.is_counted = !role.sets_up_lane && role.combines_with == nullptr;
  if (extras.terms.retries != 0 && (role.lane || role.stream)) {
    throw std::invalid_argument(
        role.lane ? "isopool: a call on an actor cannot have retries, since a crash loses the object"
                  : "isopool: a stream cannot have retries, since values would come twice");
  }
  extras.lane = role.lane;
  extras.sets_up_lane = role.sets_up_lane;
  if (role.lane) {
    extras.terms.priority = 0;
    if (extras.reports) extras.reports->actor_serial = role.lane->serial;
  }
  if (!extras.is_counted) extras.terms.is_reported = false;
  if (role.stream) extras.flow = role.stream->bind(task);
  extras.stream = role.stream;
}

void name_job_after(Job& job, const TaskEntry& task) { extras_for(job).named_task = &task; }

void throw_cannot_cross(TaskName name) {
  throw SerializationError(
      "this actor is in another process, and " + name.text() +
      " cannot reach it: a lambda may not capture, and arguments and results must be serializable, "
      "with no raw pointer, non-const reference or returned view");
}

}  // namespace isopool::detail
