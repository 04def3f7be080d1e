#include "isopool/errors.hpp"

#include <utility>

#include "os/symbols.hpp"

namespace isopool {

WorkerCrashed::WorkerCrashed(const std::string& message, int signal, int exit_code)
    : WorkerCrashed(message, std::make_shared<const detail::CrashReport>(
                                 detail::CrashReport{.signal = signal, .exit_code = exit_code})) {}

WorkerCrashed::WorkerCrashed(const std::string& message, std::shared_ptr<const detail::CrashReport> report)
    : Error(message), report_(std::move(report)) {}

std::string WorkerCrashed::stack_trace() const {
  return report_->addresses.empty() ? report_->named_trace : os::describe_frames(report_->addresses);
}

RemoteException::RemoteException(const std::string& type_name, const std::string& message)
    : text_(std::make_shared<const Text>(Text{type_name, message})) {}

}  // namespace isopool
