#include <stdexcept>

#include "future/job_extras.hpp"
#include "isopool/detail/submitter.hpp"
#include "schedule/actor_table.hpp"
#include "stream/stream_buffer.hpp"

namespace isopool::detail {

void assume_role(FutureCore& task, const JobRole& role) {
  Job& job = *task.job();
  if (job.retries != 0) {
    throw std::invalid_argument(
        role.actor ? "isopool: a call on an actor cannot have retries, since a crash loses the object"
                   : "isopool: a stream cannot have retries, since values would come twice");
  }
  JobExtras& extras = extras_for(job);
  extras.actor = role.actor;
  extras.constructs_actor = role.constructs_actor;
  if (role.actor) {
    extras.priority = 0;
    extras.actor_serial = role.actor->serial;
  }
  if (role.constructs_actor) extras.reports.clear();
  if (role.stream) extras.flow = role.stream->bind(task);
  extras.stream = role.stream;
}

void throw_cannot_cross(TaskName name) {
  throw SerializationError(
      "this actor is in another process, and " + name.text() +
      " cannot reach it: a lambda may not capture, and arguments and results must be serializable, "
      "with no raw pointer, non-const reference or returned view");
}

}  // namespace isopool::detail
