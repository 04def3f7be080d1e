#include "worker/crash_handler.hpp"

#include <unistd.h>
#include <unwind.h>

#include <csignal>
#include <cstdlib>

#include "os/error.hpp"
#include "os/fork.hpp"

namespace isopool::detail {
namespace {

constexpr std::array fatal_signals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
constexpr unsigned unwinding_limit_seconds = 2;

constinit CrashTrace* crash_trace = nullptr;
constinit std::uint32_t crash_trace_epoch = 0;  // a task's own children do not have its pages
constinit std::atomic<int> first_signal = 0;
alignas(16) constinit std::array<std::byte, std::size_t{128} << 10> handler_stack{};

_Unwind_Reason_Code record_frame(_Unwind_Context* context, void* recorded) {
  std::uint32_t& count = *static_cast<std::uint32_t*>(recorded);
  int was_interrupted = 0;
  const std::uintptr_t address = ::_Unwind_GetIPInfo(context, &was_interrupted);
  if (count == 0 && was_interrupted == 0) return _URC_NO_REASON;  // still in this handler
  if (count == crash_trace->addresses.size() || (address == 0 && count != 0)) return _URC_END_OF_STACK;
  // A return address may already belong to the next line.
  crash_trace->addresses[count] = was_interrupted != 0 ? address : address - 1;
  crash_trace->count.store(++count);
  return _URC_NO_REASON;
}

void on_fatal_signal(int signal);

void handle(int signal) noexcept {
  struct sigaction action{};
  action.sa_handler = &on_fatal_signal;
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  ::sigaction(signal, &action, nullptr);
}

void unblock(int signal) noexcept {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

void on_fatal_signal(int signal) {
  // On a wrecked stack the unwinder may fault or hang. Either way this runs again, and ends with the first
  // signal.
  if (int none = 0;
      first_signal.compare_exchange_strong(none, signal) && os::process_epoch() == crash_trace_epoch) {
    handle(SIGALRM);
    unblock(SIGALRM);
    ::alarm(unwinding_limit_seconds);
    std::uint32_t count = 0;
    ::_Unwind_Backtrace(&record_frame, &count);
  }
  const int cause = first_signal.load();
  static_cast<void>(std::signal(cause, SIG_DFL));
  unblock(cause);
  static_cast<void>(std::raise(cause));
  ::_exit(EXIT_FAILURE);
}

}  // namespace

void set_up_unwinder() noexcept {
  ::_Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

void record_crashes_in(CrashTrace& trace) {
  crash_trace = &trace;
  crash_trace_epoch = os::process_epoch();
  const stack_t stack{.ss_sp = handler_stack.data(), .ss_flags = 0, .ss_size = handler_stack.size()};
  if (::sigaltstack(&stack, nullptr) != 0) throw os::system_error("set up a stack for crash reports");
  for (const int signal : fatal_signals) handle(signal);
}

}  // namespace isopool::detail
