#include "future/job_extras.hpp"

#include <new>
#include <stdexcept>

#include "future/describe.hpp"
#include "future/out_of_memory.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {

void DeleteExtras::operator()(JobExtras* extras) const noexcept { delete extras; }

JobExtras& extras_for(Job& job) {
  if (!job.extras) job.extras.reset(new JobExtras(job));
  return *job.extras;
}

void apply_options(Job& job, const TaskOptions& options, bool pool_wants_reports) {
  if (options.retries < 0) {
    throw std::invalid_argument("isopool: retries cannot be negative, as " + std::to_string(options.retries) +
                                " is");
  }
  job.timeout = options.timeout;
  job.retries = options.retries;

  const bool task_wants_reports = options.report || options.capture_output;
  if (options.priority == 0 && !options.deadline && !task_wants_reports && !pool_wants_reports) return;
  JobExtras& extras = extras_for(job);
  extras.priority = options.priority;
  extras.deadline = std::max(options.deadline.value_or(never), at_once);
  if (!task_wants_reports && !pool_wants_reports) return;
  extras.keeps_reports = task_wants_reports;
  extras.captures_output = options.capture_output;
  extras.submitted = Clock::now();
  extras.reports.resize(job.size);
}

std::string describe_overrun(const Job& job, Clock::time_point start) {
  if (deadline_of(job) < deadline_after(start, job.timeout)) return "was still running at its deadline";
  const bool is_start = job.extras && job.extras->constructs_actor;
  return (is_start ? "ran for longer than its start_timeout of " : "ran for longer than its timeout of ") +
         describe(job.timeout.duration());
}

TaskReport* open_report(Job& job, ItemIndex item) noexcept {
  if (!is_reported(job)) return nullptr;
  std::shared_ptr<TaskReport>& report = job.extras->reports[item];
  try {
    if (!report) {
      report = std::make_shared<TaskReport>(TaskReport{.task_name = job.extras->task_name,
                                                       .submitted = job.extras->submitted,
                                                       .actor_serial = job.extras->actor_serial});
    }
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  return report.get();
}

std::exception_ptr stream_cut_short() noexcept {
  return make_error([] { return ShutdownError("the pool was shut down before the stream's end"); });
}

void throw_no_report() {
  throw InvalidStateError("there is no report; ask for one with TaskOptions::report or capture_output");
}

}  // namespace isopool::detail
