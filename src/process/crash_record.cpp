#include "process/crash_record.hpp"

#include <linux/audit.h>

#include <algorithm>

#include "sandbox/call_rules.hpp"
#include "sandbox/filter.hpp"

namespace isopool::detail {
namespace {

#ifdef __aarch64__
constexpr std::uint32_t own_architecture = AUDIT_ARCH_AARCH64;
#else
constexpr std::uint32_t own_architecture = AUDIT_ARCH_X86_64;  // no other has a sandbox
#endif

}  // namespace

void add_frames(CrashReport& report, std::span<const CrashTrace::Frame> frames) {
  for (const CrashTrace::Frame& shared : frames) {
    const CrashTrace::Frame frame = shared;
    report.addresses.push_back(frame.address);
    report.modules.push_back({{frame.file_name.begin(), std::ranges::find(frame.file_name, '\0')},
                              frame.module_begin,
                              frame.build_id});
  }
}

std::string describe_forbidden_call(CrashTrace::SystemCall call) {
  const std::string text = "made a forbidden system call";
  // The kernel runs no handler while the signal is blocked.
  if (call.architecture == 0)
    return text + " with signals blocked, as system() and posix_spawn() do to start a process";
  if (call.architecture != own_architecture) return text + " of another architecture";
  const std::string name = system_call_name(call.number);
  if (name.empty()) return text + ", number " + std::to_string(call.number);
  const auto forbids = [&](const CallRule& rule) {
    return rule.name == name && rule.action == CallRule::Action::forbid;
  };
  if (std::ranges::any_of(call_rules(), forbids)) return text + ", " + name;
  return "was refused the system call " + name +
         "; without Sandbox::explain, that call fails and the task goes on";
}

}  // namespace isopool::detail
