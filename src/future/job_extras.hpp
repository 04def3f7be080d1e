#pragma once

#include <boost/intrusive/set_hook.hpp>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "future/stream_sink.hpp"
#include "isopool/detail/future/job.hpp"
#include "isopool/detail/future/task_memory.hpp"
#include "isopool/options.hpp"
#include "isopool/task_report.hpp"

namespace isopool::detail {

struct ActorState;
class ChunkSizer;

/// What few jobs have, apart so that the others need no room for them. The hook is its place
/// among the scheduler's deadlines.
struct JobExtras : boost::intrusive::set_base_hook<>, InTaskMemory {
  explicit JobExtras(Job& owner) noexcept : job(owner) {}

  Job& job;
  ChunkSizer* chunk_sizer = nullptr;  // cuts a map's batch into slices
  int priority = 0;
  bool keeps_reports = false;  // for the future or the outcomes, and not only for `on_task_done`
  bool captures_output = false;
  bool constructs_actor = false;
  std::shared_ptr<ActorState> actor;
  std::uint64_t actor_serial = 0;
  std::shared_ptr<StreamSink> stream;
  StreamFlow flow;  // guarded by the pool's lock
  Deadline deadline = never;
  Clock::time_point submitted;
  std::string task_name;
  /// A place for each item, or none if nobody wants reports. The pool's lock guards it until the item is
  /// settled, and then it is the reader's.
  std::vector<std::shared_ptr<TaskReport>> reports;
};

/// Makes them if the job has none yet.
[[nodiscard]] JobExtras& extras_for(Job& job);
/// The job's size must be set. Throws std::invalid_argument for a bad option.
void apply_options(Job& job, const TaskOptions& options, bool pool_wants_reports);

/// Null for a single job.
[[nodiscard]] inline ChunkSizer* chunk_sizer_of(const Job& job) noexcept {
  return job.extras ? job.extras->chunk_sizer : nullptr;
}
[[nodiscard]] inline ActorState* actor_of(const Job& job) noexcept {
  return job.extras ? job.extras->actor.get() : nullptr;
}
[[nodiscard]] inline StreamSink* stream_of(const Job& job) noexcept {
  return job.extras ? job.extras->stream.get() : nullptr;
}
[[nodiscard]] inline int priority_of(const Job& job) noexcept {
  return job.extras ? job.extras->priority : 0;
}
[[nodiscard]] inline Deadline deadline_of(const Job& job) noexcept {
  return job.extras ? job.extras->deadline : never;
}
[[nodiscard]] inline bool is_reported(const Job& job) noexcept {
  return job.extras && !job.extras->reports.empty();
}
[[nodiscard]] inline bool keeps_reports(const Job& job) noexcept {
  return job.extras && job.extras->keeps_reports;
}
[[nodiscard]] inline bool captures_output(const Job& job) noexcept {
  return job.extras && job.extras->captures_output;
}

/// When an item that starts then is out of time, by its timeout or its deadline.
[[nodiscard]] inline Deadline time_limit(const Job& job, Clock::time_point start) noexcept {
  return std::min(deadline_after(start, job.timeout), deadline_of(job));
}
/// Which of the two it overran, such as "ran for longer than its timeout of 1 s".
[[nodiscard]] std::string describe_overrun(const Job& job, Clock::time_point start);

/// The report of an unsettled item, for its pool to fill in. Null if nobody wants it, or there is no memory.
[[nodiscard]] TaskReport* open_report(Job& job, ItemIndex item) noexcept;

}  // namespace isopool::detail
