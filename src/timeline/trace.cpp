// A timeline in the Trace Event format: one process, with a thread for each worker.
#include <set>

#include "timeline/text.hpp"
#include "timeline/timeline_data.hpp"

namespace isopool::detail {
namespace {

std::string microseconds(Clock::duration span) {
  return decimal(std::chrono::duration<double, std::micro>(span).count(), 3);
}

/// Viewers take thread 0 for the kernel's idle task.
std::string track_of(int worker) { return R"("pid":1,"tid":)" + std::to_string(worker + 2); }

std::string details_of(const TimelineEntry& entry) {
  const char* const outcome = entry.ending == Status::succeeded ? "succeeded"
                              : entry.ending == Status::failed  ? "failed"
                                                                : "cancelled";
  std::string text = R"("cat":")" + std::string(outcome) + R"(","args":{"outcome":")" + outcome +
                     R"(","queued_us":)" + microseconds(entry.started - entry.submitted) + R"(,"cpu_us":)" +
                     microseconds(entry.cpu_time) + R"(,"peak_memory":)" + std::to_string(entry.peak_memory) +
                     R"(,"attempts":)" + std::to_string(entry.attempts) + R"(,"pid":)" +
                     std::to_string(entry.pid);
  const auto add = [&](const char* key, const std::string& value) {
    if (!value.empty()) text += ",\"" + std::string(key) + "\":" + json_string(value);
  };
  // It is text, since a viewer would round a number beyond 53 bits.
  if (entry.tag != 0) add("tag", std::to_string(entry.tag));
  if (entry.texts) {
    add("error", entry.texts->message);
    add("output", entry.texts->output);
    add("error_output", entry.texts->error_output);
  }
  return text + '}';
}

}  // namespace

void write_trace(const TimelineData& timeline, std::ostream& out) {
  put(out, R"({"traceEvents":[)"
           "\n"
           R"({"ph":"M","name":"process_name","pid":1,"args":{"name":"isopool"}})");
  std::set<int> workers;
  for (const TimelineEntry& entry : timeline.entries) {
    const bool has_run = entry.worker != TimelineEntry::never_ran;
    if (workers.insert(entry.worker).second) {
      put(out,
          ",\n"
          R"({"ph":"M","name":"thread_name",)" +
              track_of(entry.worker) + R"(,"args":{"name":")" + row_name(entry.worker) + "\"}}");
    }
    const std::string kind =
        has_run ? R"("ph":"X","dur":)" + microseconds(entry.finished - entry.started) : R"("ph":"i","s":"t")";
    put(out, ",\n{" + kind + R"(,"ts":)" + microseconds(entry.started - timeline.begin) + R"(,"name":)" +
                 json_string(timeline.names[entry.name]) + ',' + track_of(entry.worker) + ',' +
                 details_of(entry) + '}');
  }
  put(out, "\n]}\n");
}

}  // namespace isopool::detail
