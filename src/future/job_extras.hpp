#pragma once

#include <boost/intrusive/set_hook.hpp>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "future/stream_sink.hpp"
#include "future/task_terms.hpp"
#include "isopool/detail/future/job.hpp"
#include "isopool/detail/future/promise_trace.hpp"
#include "isopool/detail/future/task_memory.hpp"
#include "isopool/options.hpp"
#include "isopool/task_report.hpp"

namespace isopool::detail {

class ChunkSizer;
class Lane;
struct TaskEntry;

/// What only a reported job has.
struct JobReports {
  bool are_kept = true;  // for the future or the outcomes, and not only for `on_task_done`
  /// What each item's report starts from.
  std::string task_name;
  Clock::time_point submitted = Clock::now();
  std::uint64_t actor_serial = 0;
  /// The pool's lock guards each until its item is settled, and then it is the reader's.
  std::vector<std::shared_ptr<TaskReport>> items;
};

/// What few jobs have. It is kept apart, so that a plain task pays for one test of a pointer and no memory.
/// A task with any option has all of this, and its size is much of that task's cost. The hook links it into
/// the scheduler's queue of deadlines.
struct JobExtras : boost::intrusive::set_base_hook<boost::intrusive::optimize_size<true>>, InTaskMemory {
  explicit JobExtras(Job& owner) noexcept : job(owner) {}

  Job& job;
  TaskTerms terms;
  std::unique_ptr<JobReports> reports;
  const TaskEntry* named_task = nullptr;  // the user's task, if the job's own only calls that
  std::shared_ptr<Lane> lane;             // null for the pool's own
  PromiseTrace unset_promise;             // that of its future, if the job waits for one

  // These are for a map's batch.
  ChunkSizer* chunk_sizer = nullptr;  // cuts it into slices
  std::size_t first_index = 0;        // in its map
  Deadline map_deadline = never;      // when its reader stops waiting for it

  std::shared_ptr<StreamSink> stream;
  StreamFlow flow;  // guarded by the pool's lock

  bool is_counted = true;  // false for the library's own jobs, which `stats()` leaves out
  bool has_begun = false;  // in another pool, so it is too late to cancel it
  bool sets_up_lane = false;
  /// The job is a step of `then`. It fails at a shutdown that might otherwise wait for its input for ever.
  bool yields_to_shutdown = false;
};

/// Returns the job's extras, and creates them if it has none.
[[nodiscard]] JobExtras& extras_for(Job& job);
/// Throws std::invalid_argument for a bad option.
[[nodiscard]] TaskTerms terms_from(const TaskOptions& options);
/// The job's size must be set.
void set_terms(Job& job, const TaskTerms& terms);

[[nodiscard]] inline const TaskTerms& terms_of(const Job& job) noexcept {
  return job.extras ? job.extras->terms : default_terms;
}
/// Null unless the job is a map's batch.
[[nodiscard]] inline ChunkSizer* chunk_sizer_of(const Job& job) noexcept {
  return job.extras ? job.extras->chunk_sizer : nullptr;
}
[[nodiscard]] inline bool is_batch(const Job& job) noexcept { return chunk_sizer_of(job) != nullptr; }
[[nodiscard]] inline bool is_group(const Job& job) noexcept {
  return job.extras && job.extras->terms.is_group;
}
[[nodiscard]] inline StreamSink* stream_of(const Job& job) noexcept {
  return job.extras ? job.extras->stream.get() : nullptr;
}
[[nodiscard]] inline bool keeps_reports(const Job& job) noexcept {
  return job.extras && job.extras->reports && job.extras->reports->are_kept;
}

/// Says which limit an item that started then overran, as in "ran for longer than its timeout of 1 s".
[[nodiscard]] std::string describe_overrun(const Job& job, Clock::time_point start);

/// Ends a message with such as " (item 7)", or with nothing unless the job is a map's batch.
[[nodiscard]] std::string describe_item(const Job& job, ItemIndex item);

/// Returns the report of an unsettled item, for its pool to fill in. Null if nobody wants it, or there is no
/// memory.
[[nodiscard]] TaskReport* open_report(Job& job, ItemIndex item) noexcept;

}  // namespace isopool::detail
