// The failed assertion has to fail in release builds too.
#undef NDEBUG

#include "kit/deaths.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cassert>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <thread>

#include <isopool/task.hpp>

// The fault has to reach the processor, in a frame of its own, before a sanitizer reports it.
#ifdef __clang__
// With no_sanitize alone, ThreadSanitizer still lists each call, and that list overflows before the stack.
#define REAL_FAULT __attribute__((noinline, disable_sanitizer_instrumentation, no_sanitize("undefined")))
#else
#define REAL_FAULT __attribute__((noinline, no_sanitize("address", "thread", "undefined")))
#endif

namespace faults {
namespace {

// Volatile, so that the compiler cannot see the faults coming and replace them.
int* const volatile null_pointer = nullptr;
int (*const volatile null_function)() = nullptr;
const volatile int zero = 0;

constexpr int line_of_null_write = __LINE__ + 1;
REAL_FAULT void write_through_null() { *null_pointer = 1; }

REAL_FAULT int call_null() { return null_function() + 1; }

REAL_FAULT int divide_by_zero(int dividend) { return dividend / zero; }

REAL_FAULT int recurse_without_end(const volatile int* caller) {
  const volatile int depth = *caller + 1;
  return zero == 0 ? recurse_without_end(&depth) + depth : 0;
}

REAL_FAULT int read_past_end_of_file() {
  return *static_cast<const volatile int*>(
      mmap(nullptr, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0));
}

void write_through_null_with_signals_blocked() {
  sigset_t all{};
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  write_through_null();
}

void on_another_thread(void (*action)()) { std::thread(action).join(); }

}  // namespace

int null_write_line() { return line_of_null_write; }

int die(Death death) {
  switch (death) {
    case Death::null_write:
      write_through_null();
      break;
    case Death::null_call:
      return call_null() + 1;
    case Death::null_write_with_signals_blocked:
      write_through_null_with_signals_blocked();
      break;
    case Death::null_write_on_another_thread:
      on_another_thread(write_through_null);
      break;
    case Death::stack_overflow:
      return recurse_without_end(&zero) + 1;
    case Death::read_past_end_of_file:
      return read_past_end_of_file();
    case Death::divide_by_zero:
      return divide_by_zero(getpid());
    case Death::abort:
      std::abort();
    case Death::failed_assert:
      assert(zero == 1);
      break;
    case Death::terminate:
      std::terminate();
    case Death::throw_on_another_thread:
      on_another_thread([] { throw std::runtime_error("nobody catches this"); });
      break;
    case Death::sigkill:
      return raise(SIGKILL);
    case Death::sigterm:
      return raise(SIGTERM);
    case Death::exit_0:
      std::exit(0);
    case Death::exit_3:
      std::exit(3);
    case Death::exit_3_on_another_thread:
      on_another_thread([] { std::exit(3); });
      break;
    case Death::quick_exit_3:
      std::quick_exit(3);
    case Death::underscore_exit_3:
      _exit(3);
    case Death::exec:
      return execlp("sh", "sh", "-c", "exit 5", nullptr);
    case Death::thread_exit:
      pthread_exit(nullptr);
  }
  return -1;
}

}  // namespace faults

ISOPOOL_TASK(faults::die);
