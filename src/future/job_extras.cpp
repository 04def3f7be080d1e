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

TaskTerms terms_from(const TaskOptions& options) {
  if (options.retries < 0) {
    throw std::invalid_argument("isopool: retries cannot be negative, as " + std::to_string(options.retries) +
                                " is");
  }
  return {.timeout = options.timeout,
          .deadline = std::max(options.deadline.value_or(never), at_once),
          .tag = options.tag,
          .retries = options.retries,
          .priority = options.priority,
          .is_reported = options.report || options.capture_output,
          .captures_output = options.capture_output};
}

void set_terms(Job& job, const TaskTerms& terms) {
  if (terms == default_terms) return;
  JobExtras& extras = extras_for(job);
  extras.terms = terms;
  if (!terms.is_reported) return;
  extras.reports = std::make_unique<JobReports>();
  extras.reports->items.resize(job.size);
}

std::string describe_overrun(const Job& job, Clock::time_point start) {
  const TaskTerms& terms = terms_of(job);
  if (terms.deadline < deadline_after(start, terms.timeout)) return "was still running at its deadline";
  const bool is_start = job.extras && job.extras->sets_up_lane;
  return (is_start ? "ran for longer than its start_timeout of " : "ran for longer than its timeout of ") +
         describe(terms.timeout.duration());
}

std::string describe_item(const Job& job, ItemIndex item) {
  return is_batch(job) ? " (item " + std::to_string(job.extras->first_index + item) + ')' : "";
}

TaskReport* open_report(Job& job, ItemIndex item) noexcept {
  if (!terms_of(job).is_reported) return nullptr;
  JobReports& reports = *job.extras->reports;
  std::shared_ptr<TaskReport>& report = reports.items[item];
  try {
    if (!report) {
      report = std::make_shared<TaskReport>(TaskReport{.task_name = reports.task_name,
                                                       .submitted = reports.submitted,
                                                       .actor_serial = reports.actor_serial,
                                                       .tag = job.extras->terms.tag});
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
