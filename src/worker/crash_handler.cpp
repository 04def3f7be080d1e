#include "worker/crash_handler.hpp"

#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "os/error.hpp"
#include "os/fork.hpp"
#include "os/modules.hpp"
#include "os/signals.hpp"
#include "os/usage.hpp"

namespace isopool::detail {
namespace {

constexpr unsigned unwinding_limit_seconds = 2;
constexpr int trapped_by_seccomp = 1;  // SYS_SECCOMP, which older C libraries lack

constinit CrashTrace* crash_trace = nullptr;  // a task's own children do not have its pages
constinit std::uint32_t worker_epoch = 0;
constinit std::atomic<int> first_signal = 0;
alignas(16) constinit std::array<std::byte, std::size_t{128} << 10> handler_stack{};

_Unwind_Reason_Code record_frame(_Unwind_Context* context, void* recorded) {
  std::uint32_t& count = *static_cast<std::uint32_t*>(recorded);
  int was_interrupted = 0;
  const std::uintptr_t address = ::_Unwind_GetIPInfo(context, &was_interrupted);
  if (count == 0 && was_interrupted == 0) return _URC_NO_REASON;  // still in this handler
  if (count == crash_trace->frames.size() || (address == 0 && count != 0)) return _URC_END_OF_STACK;
  // A return address may already belong to the next line.
  CrashTrace::Frame& frame = crash_trace->frames[count];
  frame.address = was_interrupted != 0 ? address : address - 1;
  crash_trace->count.store(++count);
  // The parent may have the module elsewhere.
  if (const std::optional<os::Module> module = os::module_at(frame.address, frame.file_name)) {
    frame.build_id = module->build_id;
    frame.module_begin = module->begin;
  }
  return _URC_NO_REASON;
}

void on_fatal_signal(int signal, siginfo_t* origin, void* /*context*/);

void handle(int signal) noexcept { os::set_handler(signal, &on_fatal_signal, SA_NODEFER); }

/// Whether it ends a process by default, without being a fault.
bool is_termination(int signal) noexcept {
  constexpr std::array harmless{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
  return !os::is_fault(signal) && std::ranges::count(harmless, signal) == 0;
}

void unblock(int signal) noexcept {
  const sigset_t signals = os::set_of({signal});
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

[[noreturn]] void record_and_die(int signal, const siginfo_t* origin) noexcept {
  // On a wrecked stack the unwinder may fault or hang. Either way this runs again, and ends with the first
  // signal.
  if (int none = 0; first_signal.compare_exchange_strong(none, signal) && !is_tasks_child()) {
    crash_trace->is_from_outside = origin != nullptr && is_from_outside(*origin) ? 1 : 0;
    if (signal == SIGSYS && origin != nullptr && origin->si_code == trapped_by_seccomp)
      crash_trace->trapped_call = {origin->si_arch, origin->si_syscall};
    crash_trace->peak_memory = os::Usage::of_this_process().peak_memory;
    handle(SIGALRM);
    unblock(SIGALRM);
    ::alarm(unwinding_limit_seconds);
    std::uint32_t count = 0;
    ::_Unwind_Backtrace(&record_frame, &count);
  }
  die_of(first_signal.load());
}

void on_fatal_signal(int signal, siginfo_t* origin, void* /*context*/) { record_and_die(signal, origin); }

}  // namespace

bool is_tasks_child() noexcept { return os::process_epoch() != worker_epoch; }

bool is_from_outside(const siginfo_t& origin) noexcept {
  if (origin.si_code == SI_KERNEL)
    return origin.si_signo == SIGHUP || origin.si_signo == SIGQUIT;  // a terminal
  const bool was_sent = origin.si_code == SI_USER || origin.si_code == SI_QUEUE || origin.si_code == SI_TKILL;
  return was_sent && origin.si_pid != ::getpid();
}

void die_of(int signal) noexcept {
  static_cast<void>(std::signal(signal, SIG_DFL));
  unblock(signal);
  static_cast<void>(std::raise(signal));
  ::_exit(EXIT_FAILURE);
}

void record_stack_and_die() noexcept { record_and_die(SIGKILL, nullptr); }

void set_up_unwinder() noexcept {
  ::_Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

void record_crashes_in(CrashTrace& trace) {
  crash_trace = &trace;
  worker_epoch = os::process_epoch();
  const stack_t stack{.ss_sp = handler_stack.data(), .ss_flags = 0, .ss_size = handler_stack.size()};
  if (::sigaltstack(&stack, nullptr) != 0) throw os::system_error("set up a stack for crash reports");
  for (int signal = 1; signal < NSIG; ++signal) {
    if (os::is_fault(signal)) handle(signal);
  }
}

void record_terminations() noexcept {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (is_termination(signal) && os::action_of(signal).sa_handler == SIG_DFL) handle(signal);
  }
}

bool is_crash_handler(const struct sigaction& action) noexcept {
  return action.sa_sigaction == &on_fatal_signal;
}

void record_only_faults() noexcept {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (is_termination(signal) && is_crash_handler(os::action_of(signal)))
      static_cast<void>(std::signal(signal, SIG_DFL));
  }
}

}  // namespace isopool::detail
