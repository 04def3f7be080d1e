#include "schedule/reports.hpp"

#include <new>

#include "future/out_of_memory.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {

void complete_reports(const Slice& slice, Status ending, const std::exception_ptr& error,
                      const ReportCallback& on_task_done, CallbackThread& thread) noexcept {
  Job& job = *slice.job;
  const Clock::time_point now = Clock::now();
  const std::exception_ptr reported =
      ending == Status::cancelled ? make_error([] { return CancelledError("the task was cancelled"); })
                                  : error;
  CallbackQueue calls;
  for (ItemIndex item = slice.first; item != slice.end(); ++item) {
    if (open_report(job, item) == nullptr) continue;
    std::shared_ptr<TaskReport>& report = job.extras->reports->items[item];
    report->error = reported;
    if (!report->started) report->finished = now;
    try {
      if (on_task_done)
        calls.push(
            make_callback([&on_task_done, report](CallbackQueue& /*to_run*/) { on_task_done(*report); }));
    } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): as when there is no memory for the report
    }
    if (!keeps_reports(job)) report.reset();
  }
  if (!calls.empty()) thread.post(calls);  // it runs for as long as the pool has unfinished jobs
}

}  // namespace isopool::detail
