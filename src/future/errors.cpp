#include "isopool/errors.hpp"

#include <algorithm>
#include <utility>

#include "future/describe.hpp"
#include "os/modules.hpp"
#include "os/symbols.hpp"

namespace isopool {
namespace {

/// Drops the frames below the task, which are the same in every trace and have very long names.
std::string without_worker_frames(std::string trace) {
  const std::size_t second_line = trace.find('\n');  // the first stays, since the task may be inlined into it
  for (const char* mark : {"isopool::detail::serve_", "isopool::detail::Arguments<",
                           "isopool::detail::call_as<", "isopool::detail::MemberCallOn<",
                           "isopool::detail::store_result<", "isopool/detail/codec/task_entry.hpp"}) {
    if (const std::size_t found = trace.find(mark, second_line); found != std::string::npos) {
      trace.resize(trace.rfind('\n', found) + 1);
    }
  }
  // The frames of std::invoke lie between those and the task.
  while (second_line != std::string::npos && second_line + 1 != trace.size()) {
    const std::size_t last_line = trace.rfind('\n', trace.size() - 2) + 1;
    const auto has = [&](const char* name) { return trace.find(name, last_line) != std::string::npos; };
    if (!has(" std::__invoke") && !has(" std::invoke")) break;
    trace.resize(last_line);
  }
  return trace;
}

/// Moves the worker's addresses to where this process has the same code.
std::vector<os::StackFrame> frames_of(const detail::CrashReport& report) {
  const os::ModuleList loaded = os::loaded_modules();
  std::vector<os::StackFrame> frames;
  for (const std::uintptr_t address : report.addresses) {
    const std::size_t index = frames.size();
    os::StackFrame& frame = frames.emplace_back(os::StackFrame{address});
    if (index >= report.modules.size() || report.modules[index].begin == 0) continue;
    const detail::FrameModule& theirs = report.modules[index];
    const auto own = std::ranges::find_if(loaded.modules, [&](const os::Module& module) {
      return module.build_id == theirs.build_id &&
             module.file_name().substr(0, detail::longest_module_name) == theirs.file_name;
    });
    frame.address -= theirs.begin;
    if (own != loaded.modules.end()) {
      frame.address += own->begin;
    } else {
      frame.foreign_module = detail::escaped(theirs.file_name);
    }
  }
  return frames;
}

std::string stack_trace_in(const std::shared_ptr<const detail::CrashReport>& report) {
  if (!report) return {};
  return report->addresses.empty() ? report->named_trace
                                   : without_worker_frames(os::describe_frames(frames_of(*report)));
}

}  // namespace

TaskTimeout::TaskTimeout(const std::string& message, std::shared_ptr<const detail::CrashReport> report)
    : Error(message), report_(std::move(report)) {}

std::string TaskTimeout::stack_trace() const { return stack_trace_in(report_); }

Deadlock::Deadlock(const std::string& message, std::shared_ptr<const detail::CrashReport> report)
    : Error(message), report_(std::move(report)) {}

std::string Deadlock::stack_trace() const { return stack_trace_in(report_); }

WorkerCrashed::WorkerCrashed(const std::string& message, int signal, int exit_code)
    : WorkerCrashed(message, std::make_shared<const detail::CrashReport>(
                                 detail::CrashReport{.signal = signal, .exit_code = exit_code})) {}

WorkerCrashed::WorkerCrashed(const std::string& message, std::shared_ptr<const detail::CrashReport> report)
    : Error(message), report_(std::move(report)) {}

std::string WorkerCrashed::stack_trace() const { return stack_trace_in(report_); }

RankLost::RankLost(const std::string& message, int rank, const std::string& task_name)
    : WorkerCrashed(message,
                    std::make_shared<const detail::CrashReport>(detail::CrashReport{.task_name = task_name})),
      rank_(rank) {}

RemoteException::RemoteException(const std::string& type_name, const std::string& message)
    : text_(std::make_shared<const Text>(Text{type_name, message})) {}

}  // namespace isopool
